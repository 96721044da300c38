#include "interpreter/verify/output_tolerances.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/verify/compare/clusters.h"
#include "interpreter/verify/rounding.h"

namespace spmdrun::verification {
namespace {

constexpr double kMargin = 4;
constexpr int kFurtherCopies = 16;
constexpr double kLargestTolerance = 1e300;
// Shares of a result's terms. f32's rounding is 10% of one that is some 2^-20 of them, so a value that converges to
// zero has to count as zero before that. Any value does once it is a thousandth of f32's rounding.
constexpr double kConverged = 0x1p-17;
constexpr double kNegligible = 0x1p-34;

Side all_of(const Side& side) { return side; }

double coarsest_roundoff(const Graph& graph) {
  double coarsest = kLeastNoise;
  for (const Value& value : graph.values) {
    if (is_float(value.type->dtype)) coarsest = std::max(coarsest, unit_roundoff(value.type->dtype));
  }
  return coarsest;
}

}  // namespace

const std::vector<Side>& Tolerances::evaluated(Copy& copy, plain::Rule rule) {
  if (!copy) copy = subject_.outputs_of_copy(subject_.on_ranks(std::move(rule)));
  return *copy;
}

double Tolerances::movement(const std::vector<Side>& copy, size_t output, const Part& part) const {
  return copy.empty() ? 0 : distance(part(copy[output]), part(agreement_.outputs[output].as_expected)).finite;
}

double Tolerances::movement_at_own_types(size_t output, const Part& part, Effort effort) {
  const Graph& graph = subject_.graph();
  // Rounding is biased where small updates stall, which noise does not show.
  double most = movement(evaluated(rounded_, with_rounding(graph, Range::kUnlimited)), output, part);
  if (!subject_.is_large() || most == 0 || effort == Effort::kBound)
    most = std::max(most, movement(evaluated(noisy_, with_noise(graph, {})), output, part));
  if (effort == Effort::kEstimate) return most;
  while (std::ssize(further_) < kFurtherCopies) further_.push_back(copy_of_any_run(subject_, further_.size()));
  for (const WeightedCopy& copy : further_) {
    if (copy.outputs.empty()) continue;
    const Output& declared = subject_.program().outputs[output];
    const Side side = subject_.side_of(copy.outputs[output], declared);
    most = std::max(most, copy.weight * distance(part(side), part(agreement_.outputs[output].as_expected)).finite);
  }
  return most;
}

double Tolerances::movement_in_f64(size_t output, const Part& part) {
  return movement(evaluated(noisy_in_f64_, with_noise(subject_.graph(), {.precision = DType::kF64})), output, part);
}

double Tolerances::at_own_types(size_t output) {
  return kMargin * movement_at_own_types(output, all_of, Effort::kEstimate);
}

double Tolerances::in_f64(size_t output) { return kMargin * movement_in_f64(output, all_of); }

bool Tolerances::is_chaotic(size_t output) {
  return movement_in_f64(output, all_of) > 0x1p30 * kLeastNoise * norm(agreement_.outputs[output].as_expected);
}

// Noise moves a result in proportion to its terms. Here equal sums get unequal noise, since the difference of two ways
// to one sum cancels too.
double Tolerances::terms_of(size_t output, const Part& part) {
  const Noise noise{.reorders = Noise::kAllSums};
  const double moved = movement(evaluated(reordered_, with_noise(subject_.graph(), noise)), output, part);
  return std::max(moved, movement_at_own_types(output, part, Effort::kEstimate)) / coarsest_roundoff(subject_.graph());
}

bool Tolerances::cancels(size_t output, const Side& got, const Side& want, Wanted wanted, const Part& part) {
  if (!got.is_real) return false;
  const Noise noise{.precision = DType::kF64, .reorders = Noise::kAllSums};
  const double root_count = std::sqrt(std::max<int64_t>(count_elements(want), 1));
  // An expectation and the exact value may each be the other's zero with some rounding on it.
  const double exact = norm(part(agreement_.outputs[output].as_expected));
  const double size =
      wanted == Wanted::kRounded ? std::min(norm(part(want)), exact) : std::max(norm(part(want)), exact);
  const double plain = movement_in_f64(output, part);
  const double moved =
      plain > 0 ? plain : movement(evaluated(reordered_in_f64_, with_noise(subject_.graph(), noise)), output, part);
  if (moved == 0 || moved > max_residue(subject_) * root_count) return false;
  if (size <= moved / 8) return true;
  // It is more than f64's rounding. It must be small beside the inputs too, or `x + 1e9 - 1e9` would count as zero.
  if (size > kConverged * std::min(1.0, subject_.input_scales().largest) * root_count) return false;
  const double terms = moved / kLeastNoise;
  // Rounding keeps a loop from getting as close to zero as it should. An update that is lost errs the other way.
  return size <= kNegligible * terms ||
         (size <= kConverged * terms && norm(part(got)) >= 4 * size && comes_from_a_loop(output));
}

bool Tolerances::comes_from_a_loop(size_t output) {
  const Graph& graph = subject_.graph();
  if (from_loops_.empty()) {
    std::vector<ValueId> results;
    for (const Instruction& instruction : graph.instructions) {
      if (graph.frames[graph.location(instruction).frame].is_repeat ||
          std::holds_alternative<op::Yield>(instruction.op))
        results.insert(results.end(), instruction.results.begin(), instruction.results.end());
    }
    from_loops_ = descendants(graph, std::move(results));
  }
  return from_loops_[subject_.program().outputs[output].value];
}

std::vector<Accuracy> Tolerances::measure(size_t output, const Side& got, const Side& want, Wanted wanted,
                                          Effort effort) {
  if (distance(got, want).shapes_differ) return {{NAN, kMargin * kLeastNoise}};
  std::vector<Part> parts = {all_of};
  if (got.is_real && has_masks(want)) parts.emplace_back([&](const Side& side) { return without_masks(side, want); });
  const DType dtype = subject_.graph().type(subject_.program().outputs[output].value).dtype;
  std::vector<Accuracy> accuracies;
  for (const Part& part : parts) {
    const Side expected = part(want);
    const Distance off = distance(part(got), expected);
    double scale = norm(expected);
    const double moved = movement_at_own_types(output, part, effort);
    double allowed = kMargin * moved;
    if (wanted == Wanted::kRounded) allowed += distance(part(agreement_.outputs[output].as_expected), expected).finite;
    if (off.finite > kMaxError * scale && cancels(output, got, want, wanted, part)) {
      const double terms = terms_of(output, part);
      allowed = std::max(allowed, kMargin * terms * coarsest_roundoff(subject_.graph()));
      scale = std::max(terms, movement_in_f64(output, part) / kLeastNoise);
    }
    const double least = got.is_real ? 2 * unit_roundoff(dtype) : 0;
    // Nothing but zero is within any share of zero.
    const double error = scale == 0 && off.finite > 0 && !off.has_nan ? INFINITY : relative_error(off, scale);
    accuracies.push_back({error, std::clamp(scale > 0 ? allowed / scale : 0, least, kLargestTolerance)});
  }
  return accuracies;
}

bool Tolerances::is_changed_by_overflow(size_t output) {
  const Graph& graph = subject_.graph();
  const std::vector<Side>& without = evaluated(rounded_, with_rounding(graph, Range::kUnlimited));
  const std::vector<Side>& with = evaluated(overflowing_, with_rounding(graph, Range::kOfTheType));
  if (without.empty() || with.empty()) return true;
  const Distance change = distance(with[output], without[output]);
  return change.has_nan || change.infinite_share > 0 || change.finite > at_own_types(output) / 2;
}

}  // namespace spmdrun::verification
