#include "interpreter/verify/accuracy.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/verify/compare/pattern.h"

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

bool is_far_off(const Comparand& got, const Comparand& exact) {
  const Comparand wanted = without_masks(exact, exact);
  const Distance off = distance(without_masks(got, exact), wanted);
  return off.finite > kMaxError * norm(wanted) || off.infinite_share > kMaxError * kMaxError;
}

// Evaluates a copy with `rule` beside the exact ranks, and fills in the outputs' `losses` that are still null.
void find_losses(Context& context, eval::Rule rule, std::vector<FaultPtr>& losses) {
  const Graph& graph = context.graph();
  constexpr const char* kPhase = "finding where precision is lost";
  eval::Observed observed = {.bindings = false};
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (graph.values[value].is_elided) observed.elided.push_back(value);
  }
  const auto estimate = [&] { return bytes_to_perturb(context.program(), 3, observed); };
  if (!context.try_to_reserve(estimate)) observed.elided.clear();
  // The verdict does not depend on the step.
  if (observed.elided.empty() && !context.try_to_reserve(estimate)) return;
  eval::Evaluator exact = context.on_ranks(nullptr, observed);
  eval::Evaluator copy = context.on_ranks(std::move(rule), observed);
  FaultTracker far_off(graph);
  FaultTracker narrowed(graph);  // from the first step that rounded to 16 bits
  while (!exact.done()) {
    const Instruction& instruction = context.step(exact, kPhase);
    try {
      copy.step();
    } catch (const Refusal&) {
      // Rounding has pushed an index out of range.
      return;
    }
    far_off.flow_as_written(instruction);
    narrowed.flow_as_written(instruction);
    if (exact.skips(instruction)) continue;
    if (std::holds_alternative<op::For>(instruction.op) || std::holds_alternative<op::Yield>(instruction.op)) continue;
    for (const ValueId value : instruction.results) {
      const Comparand got = pieces_of(copy.value(value), graph, value);
      const Comparand wanted = pieces_of(exact.value(value), graph, value);
      const Span span = graph.location(instruction).span;
      const bool is_narrow = is_narrow_float(graph.type(value).dtype);
      if (is_narrow && !narrowed.of(value) && distance(got, wanted).finite > 0) narrowed.start(value, {{.span = span}});
      if (!is_far_off(got, wanted)) {
        far_off.clear(value);
      } else if (!far_off.of(value)) {
        const std::vector<int64_t> iterations = exact.cursor().iterations(instruction);
        Diagnostic step{.span = span, .why = "rounding has moved this by more than 10%" + iteration_text(iterations)};
        if (const Instruction* scores = is_narrow ? replaced_scores(graph, instruction) : nullptr) {
          step = {.span = graph.location(*scores).span,
                  .why = "this rounds the scores to 16 bits, and the softmax magnifies that",
                  .causes = {{span, step.why}}};
        }
        // A step in a wide type only magnifies what a narrow one has lost.
        if (!is_narrow && narrowed.of(value) && narrowed.of(value)->diagnostic.span != span) {
          step = {.span = narrowed.of(value)->diagnostic.span,
                  .why = "this rounds to 16 bits",
                  .causes = {{span, step.why}}};
        }
        far_off.start(value, {std::move(step), iterations});
      }
    }
  }
  for (size_t i = 0; i < losses.size(); ++i) {
    if (!losses[i]) losses[i] = far_off.of(context.output(i).value);
  }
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

bool AccuracyModel::is_changed_by_overflow(size_t output) {
  const Graph& graph = context_.graph();
  const std::vector<Comparand>& without = evaluated(rounded_, with_rounding(graph, Range::kUnlimited));
  const std::vector<Comparand>& with = evaluated(overflowing_, with_rounding(graph, Range::kOfTheType));
  if (without.empty() || with.empty()) return true;
  const Distance change = distance(with[output], without[output]);
  return change.has_nan || change.infinite_share > 0 || change.finite > at_own_types(output) / 2;
}

const FaultPtr& AccuracyModel::loss_of_precision(size_t output) {
  if (!losses_.empty()) return losses_[output];
  losses_.resize(context_.program().outputs.size());
  find_losses(context_, with_rounding(context_.graph(), Range::kUnlimited), losses_);
  if (std::ranges::find(losses_, nullptr) != losses_.end())
    find_losses(context_, with_noise(context_.graph(), {}), losses_);
  return losses_[output];
}

}  // namespace spmdrun::verification
