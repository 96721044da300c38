#include "interpreter/verify/accuracy.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {
namespace {

// Keeps a reported tolerance finite.
constexpr double kMaxTolerance = 1e300;
// Fractions of the size of a result's terms. f32's roundoff, 2^-24, is about 10% of a result that is 2^-20 of its
// terms, so a value that converges to zero has to count as zero before it gets there.
constexpr double kConverged = 0x1p-17;
// Any value counts as zero once it is a thousandth of that roundoff.
constexpr double kNegligible = 0x1p-34;

Comparand all_of(const Comparand& side) { return side; }

double coarsest_roundoff(const Graph& graph) {
  double coarsest = kLeastNoise;
  for (const Value& value : graph.values) {
    if (is_float(value.type->dtype)) coarsest = std::max(coarsest, unit_roundoff(value.type->dtype));
  }
  return coarsest;
}

}  // namespace

const std::vector<Comparand>& AccuracyModel::evaluated(Copy& copy, eval::Rule rule) {
  if (!copy) copy = context_.outputs_of_copy(context_.on_ranks(std::move(rule)));
  return *copy;
}

double AccuracyModel::movement(const std::vector<Comparand>& copy, size_t output, const Part& part) const {
  return copy.empty() ? 0 : distance(part(copy[output]), part(f64_.outputs[output].as_expected)).finite;
}

double AccuracyModel::movement_at_own_types(size_t output, const Part& part, Sampling sampling) {
  const Graph& graph = context_.graph();
  // One copy really rounds, because noise is unbiased and so cannot show small updates being lost.
  double most = movement(evaluated(rounded_, with_rounding(graph, Range::kUnlimited)), output, part);
  if (!context_.is_large() || most == 0 || sampling == Sampling::kBound)
    most = std::max(most, movement(evaluated(noisy_, with_noise(graph, {})), output, part));
  if (sampling == Sampling::kEstimate) return most;
  while (std::ssize(backend_copies_) < kMaxBackendCopies)
    backend_copies_.push_back(copy_for_any_backend(context_, backend_copies_.size()));
  for (const WeightedCopy& copy : backend_copies_) {
    if (copy.outputs.empty()) continue;
    const Comparand side = context_.comparand_of(copy.outputs[output], context_.output(output));
    most = std::max(most, copy.weight * distance(part(side), part(f64_.outputs[output].as_expected)).finite);
  }
  return most;
}

double AccuracyModel::movement_in_f64(size_t output, const Part& part) {
  return movement(evaluated(noisy_in_f64_, with_noise(context_.graph(), {.precision = DType::kF64})), output, part);
}

double AccuracyModel::at_own_types(size_t output) {
  return kNoiseMargin * movement_at_own_types(output, all_of, Sampling::kEstimate);
}

double AccuracyModel::in_f64(size_t output) { return kNoiseMargin * movement_in_f64(output, all_of); }

bool AccuracyModel::is_chaotic(size_t output) {
  return movement_in_f64(output, all_of) > 0x1p30 * kLeastNoise * norm(f64_.outputs[output].as_expected);
}

// Noise moves a result in proportion to the size of its terms. Here equal sums get independent noise, so that the
// difference between two ways to compute one sum is seen to cancel.
double AccuracyModel::size_of_terms(size_t output, const Part& part) {
  const Noise noise{.reorders = Noise::kAllSums};
  const double moved = movement(evaluated(reordered_, with_noise(context_.graph(), noise)), output, part);
  return std::max(moved, movement_at_own_types(output, part, Sampling::kEstimate)) /
         coarsest_roundoff(context_.graph());
}

// Whether the wanted value is about zero through cancellation, so that its norm is no scale for an error.
bool AccuracyModel::cancels(size_t output, const Comparand& got, const Comparand& want, Wanted wanted,
                            const Part& part) {
  if (!got.is_real) return false;
  const Noise noise{.precision = DType::kF64, .reorders = Noise::kAllSums};
  const double root_count = std::sqrt(std::max<int64_t>(count_elements(want), 1));
  // Either an expectation or the exact value may be zero while the other is a rounding residue.
  const double exact = norm(part(f64_.outputs[output].as_expected));
  const double size =
      wanted == Wanted::kRounded ? std::min(norm(part(want)), exact) : std::max(norm(part(want)), exact);
  const double plain = movement_in_f64(output, part);
  const double moved =
      plain > 0 ? plain : movement(evaluated(reordered_in_f64_, with_noise(context_.graph(), noise)), output, part);
  if (moved == 0 || moved > context_.max_cancellation_noise() * root_count) return false;
  if (size <= moved / kNoisePerCancelledGap) return true;
  // It is more than f64's rounding. It must be small beside the inputs too, or `x + 1e9 - 1e9` would count as zero.
  if (size > kConverged * std::min(1.0, context_.input_scales().max_rms) * root_count) return false;
  const double terms = moved / kLeastNoise;
  // Rounding keeps a converging loop further from zero than it should be, whereas a lost update leaves it closer.
  return size <= kNegligible * terms ||
         (size <= kConverged * terms && norm(part(got)) >= 4 * size && comes_from_a_loop(output));
}

bool AccuracyModel::comes_from_a_loop(size_t output) {
  const Graph& graph = context_.graph();
  if (from_loops_.empty()) {
    from_loops_ = descendants(graph, [&](ValueId value) {
      const Instruction& definer = graph.definer(value);
      return graph.frames[graph.location(definer).frame].is_repeat || std::holds_alternative<op::Yield>(definer.op);
    });
  }
  return from_loops_[context_.output(output).value];
}

std::vector<Accuracy> AccuracyModel::measure(size_t output, const Comparand& got, const Comparand& want, Wanted wanted,
                                             Sampling sampling) {
  if (distance(got, want).shapes_differ) return {{NAN, kNoiseMargin * kLeastNoise}};
  std::vector<Part> parts = {all_of};
  if (got.is_real && has_masks(want))
    parts.emplace_back([&](const Comparand& side) { return without_masks(side, want); });
  const DType dtype = context_.graph().type(context_.output(output).value).dtype;
  std::vector<Accuracy> accuracies;
  for (const Part& part : parts) {
    const Comparand expected = part(want);
    const Distance off = distance(part(got), expected);
    double scale = norm(expected);
    const double moved = movement_at_own_types(output, part, sampling);
    double allowed = kNoiseMargin * moved;
    if (wanted == Wanted::kRounded) allowed += distance(part(f64_.outputs[output].as_expected), expected).finite;
    if (off.finite > kMaxError * scale && cancels(output, got, want, wanted, part)) {
      const double terms = size_of_terms(output, part);
      allowed = std::max(allowed, kNoiseMargin * terms * coarsest_roundoff(context_.graph()));
      scale = std::max(terms, movement_in_f64(output, part) / kLeastNoise);
    }
    // No tolerance is finer than the spacing of the output's floats.
    const double least = got.is_real ? 2 * unit_roundoff(dtype) : 0;
    // Any error is infinite relative to an exact zero.
    const double error = scale == 0 && off.finite > 0 && !off.has_nan ? INFINITY : relative_error(off, scale);
    accuracies.push_back({error, std::clamp(scale > 0 ? allowed / scale : 0, least, kMaxTolerance)});
  }
  return accuracies;
}

bool AccuracyModel::is_changed_by_overflow(size_t output, double allowed) {
  const Graph& graph = context_.graph();
  const std::vector<Comparand>& without = evaluated(rounded_, with_rounding(graph, Range::kUnlimited));
  const std::vector<Comparand>& with = evaluated(overflowing_, with_rounding(graph, Range::kOfTheType));
  if (without.empty() || with.empty()) return true;
  const Distance change = distance(with[output], without[output]);
  return change.has_nan || change.infinite_share > 0 || change.finite > allowed;
}

}  // namespace spmdrun::verification
