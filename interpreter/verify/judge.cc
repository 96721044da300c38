#include "interpreter/verify/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/lost_precision.h"
#include "interpreter/verify/rel_error.h"

namespace spmdrun::verification {
namespace {

using Wanted = Tolerances::Wanted;

Blame blame_of(Fault fault) { return std::make_shared<const Fault>(std::move(fault)); }

bool exists(const Side& side) { return !side.replicas.empty(); }

void report(const Accuracy& accuracy, Comparison& comparison) {
  comparison.rel_error = accuracy.error;
  comparison.tolerance = accuracy.tolerance;
}

bool is_too_far(const Accuracy& accuracy) { return !(accuracy.error <= kMaxError); }
bool is_out_of_tolerance(const Accuracy& accuracy) {
  return is_too_far(accuracy) || accuracy.error > accuracy.tolerance;
}

// The first for which `is_bad` holds, or else the first of all.
Accuracy worst(const std::vector<Accuracy>& accuracies, bool (*is_bad)(const Accuracy&)) {
  const auto found = std::find_if(accuracies.begin(), accuracies.end(), is_bad);
  return found == accuracies.end() ? accuracies[0] : *found;
}

std::string share_text(double error) {
  if (std::isinf(error)) return "misses an exact zero";
  return error < 10 ? fmt::format("is off by {:.3g}%", 100 * error)
                    : fmt::format("is off by {:.3g} times its size", error);
}

}  // namespace

const OutputJudge::Targets& OutputJudge::targets_of(size_t i) {
  if (targets_ && targets_->first == i) return targets_->second;
  const Output& output = subject_.program().outputs[i];
  const Evaluated& evaluated = agreement_.outputs[i];
  Targets& targets = targets_.emplace(i, Targets()).second;
  targets.expected = has_expected_values(output) ? expected_values(output) : evaluated.equals;
  targets.one_device = evaluated.one_device;
  if (!exists(evaluated.one_device)) {
    targets.is_held_to_one_device = false;
  } else {
    if (has_expected_pieces(output))
      targets.one_device = cut_into_pieces(evaluated.one_device, subject_.graph(), output.value);
    targets.is_held_to_one_device = output.is_listed || !has_expectation(output);
  }
  if (output.rel_error || !has_expectation(output)) return targets;

  if (has_expected_values(output))
    targets.unmet = expectations_.check(i, targets.expected, evaluated.as_expected, got_[i]);
  if (targets.is_held_to_one_device || targets.unmet || !exists(targets.one_device)) return targets;
  // The ranks are compared with `equals` as sharply as with one device, so one device meets it if they equal both.
  targets.is_held_to_one_device =
      has_expected_values(output)
          ? expectations_.is_met_by(targets.one_device, i, targets.expected, evaluated.as_expected)
          : evaluated.with_one_device.outcome == Match::kEqual;
  return targets;
}

bool OutputJudge::is_right_in_f64(size_t i) {
  const Evaluated& evaluated = agreement_.outputs[i];
  const Targets& targets = targets_of(i);
  const bool is_right = !targets.unmet && evaluated.with_equals.outcome == Match::kEqual &&
                        evaluated.among_replicas.outcome == Match::kEqual &&
                        (!targets.is_held_to_one_device || evaluated.with_one_device.outcome == Match::kEqual);
  targets_.reset();
  return is_right;
}

Judgement OutputJudge::judge(size_t i) {
  targets_.reset();
  Judgement judgement = subject_.program().outputs[i].rel_error ? judge_within_rel_error(i) : judge_within_rounding(i);
  Comparison& comparison = judgement.comparison;
  comparison.ok = !judgement.fault;
  if (!judgement.fault) return judgement;
  comparison.passed_by = Criterion::kNone;
  if (comparison.detail.empty()) comparison.detail = judgement.fault->diagnostic.message;
  return judgement;
}

Judgement OutputJudge::judge_within_rel_error(size_t i) {
  const Output& output = subject_.program().outputs[i];
  const Evaluated& evaluated = agreement_.outputs[i];
  const Targets& targets = targets_of(i);
  const BoundedComparison bounded = compare_within_rel_error(output, got_[i], targets.expected, targets.one_device);
  const double bound = output.rel_error.value_or(0);
  Judgement judgement{{.passed_by = Criterion::kRelError, .rel_error = bounded.error, .tolerance = bound}};
  judgement.standard = bounded.is_held_to_one_device ? Standard::kWithinRelError : Standard::kNone;
  judgement.fault = fault_of_the_run(i, bounded.want, false);
  if (judgement.fault || bounded.error <= bound) return judgement;

  std::optional<Disagreement> found = disagreement(got_[i], bounded.want, {.relative = bound});
  if (!found) found = disagreement(got_[i], bounded.want, {});
  const Description description =
      found ? describe(*found, got_[i], bounded.want, subject_.graph(), output.value) : Description();
  judgement.comparison.ratio = constant_ratio(evaluated.as_expected, bounded.want);
  judgement.comparison.detail = description.text;
  if (std::isnan(bounded.error)) {
    judgement.fault =
        blame_of({{exists(targets.expected) ? ErrorCode::kUnmetExpectation : ErrorCode::kDiffersFromOneDevice,
                   fmt::format("{} is not what it should be: {}", output.name, description.text), output.span,
                   description.help}});
    if (evaluated.cause && !exists(targets.expected)) judgement.fault = evaluated.cause;
    return judgement;
  }
  judgement.fault = blame_of({{ErrorCode::kBeyondRelError,
                               fmt::format("{} is off by {:.3g}{}, and rel_error allows {:.3g}: {}", output.name,
                                           bounded.error, bounded.against, bound, description.text),
                               evaluated.cause ? evaluated.cause->diagnostic.span : output.span,
                               "allow more, or use a finer codec or a wider type"}});
  return judgement;
}

Judgement OutputJudge::judge_within_rounding(size_t i) {
  const Targets& targets = targets_of(i);
  const bool is_expected = exists(targets.expected);
  const Side& want = is_expected ? targets.expected : targets.one_device;
  Judgement judgement{.standard = targets.is_held_to_one_device ? Standard::kEqual : Standard::kNone};
  Comparison& comparison = judgement.comparison;
  const Wanted wanted =
      has_expected_values(subject_.program().outputs[i]) && !targets.unmet ? Wanted::kRounded : Wanted::kExact;
  report(worst(tolerances_.measure(i, got_[i], want, wanted, Effort::kEstimate), is_too_far), comparison);

  Comparison in_f64 = comparison;
  const Blame of_the_program = fault_in_f64(i, in_f64);
  if ((judgement.fault = fault_of_the_run(i, want, !of_the_program))) {
    if (audit_.outputs[i].miscomputed) comparison.ratio = constant_ratio(got_[i], want);
    return judgement;
  }
  if (of_the_program) return {in_f64, of_the_program, judgement.standard};
  if ((judgement.fault = changed_integer(i, want))) {
    comparison.tolerance = 0;
    return judgement;
  }
  if (is_expected && (judgement.fault = missed_expectation(i, comparison))) return judgement;
  judgement.fault = lack_of_evidence(i, want, comparison);
  comparison.is_inconclusive = static_cast<bool>(judgement.fault);
  comparison.passed_by = comparison.rel_error <= comparison.tolerance ? Criterion::kTolerance : Criterion::kAudit;
  return judgement;
}

// What went wrong in the run itself, if that spoils the output.
Blame OutputJudge::fault_of_the_run(size_t i, const Side& want, bool is_otherwise_right) {
  const History& history = audit_.outputs[i];
  if (history.miscomputed) return history.miscomputed;
  const Side& exact = agreement_.outputs[i].as_expected;
  const Distance off = distance(got_[i], want);
  const Distance from_exact = distance(got_[i], exact);
  if (history.made_nan) {
    const bool only_in_the_run = !distance(exact, exact).has_nan;
    return only_in_the_run && history.overflowed ? history.overflowed : history.made_nan;
  }
  // An infinity with neither history was merely chosen at a near-tie.
  if (from_exact.infinite_share > 0 && off.infinite_share > 0 && (history.overflowed || history.made_infinite))
    return history.overflowed ? history.overflowed : history.made_infinite;
  // An overflow can also end in a finite value, as x / inf does. That is no rounding, unless it is what was expected.
  if (history.overflowed && is_otherwise_right &&
      std::min(off.finite, from_exact.finite) > tolerances_.at_own_types(i) && tolerances_.is_changed_by_overflow(i))
    return history.overflowed;
  return nullptr;
}

Blame OutputJudge::fault_in_f64(size_t i, Comparison& comparison) {
  const Output& output = subject_.program().outputs[i];
  const Evaluated& evaluated = agreement_.outputs[i];
  const Targets& targets = targets_of(i);
  if (targets.unmet)
    return fault_of_difference(i, *targets.unmet, evaluated.as_expected, targets.expected, true, comparison);
  if (evaluated.with_equals.outcome == Match::kDifferent)
    return fault_of_difference(i, evaluated.with_equals.elements, evaluated.ranks, evaluated.equals, true, comparison);
  const Match& match = evaluated.with_one_device;
  const bool differs =
      match.outcome == Match::kDifferent || (match.outcome == Match::kUnresolved && evaluated.lasting_gap);
  if (targets.is_held_to_one_device && differs) {
    Fault fault = *fault_of_difference(i, match.elements, evaluated.ranks, evaluated.one_device, false, comparison);
    if (has_expectation(output) && output.is_listed) {
      fault.diagnostic.causes.push_back(
          {output.span, "its expectation is met, but a name under `outputs` is compared with one device too"});
    }
    return blame_of(std::move(fault));
  }
  if (evaluated.among_replicas.outcome != Match::kDifferent) return nullptr;
  comparison.detail = describe_replicas(evaluated.among_replicas.elements, evaluated.ranks);
  return blame_of(
      {{ErrorCode::kReplicasDiffer, fmt::format("the replicas of {} differ: {}", output.name, comparison.detail),
        step_that_binds(subject_.graph(), output.value, output.span),
        "look for a collective that is missing, or that acts on too few axes; if each rank should have a "
        "value of its own, state them with `pieces` under `expect`"}});
}

Blame OutputJudge::fault_of_difference(size_t i, const Disagreement& found, const Side& got, const Side& want,
                                       bool is_expectation, Comparison& comparison) {
  const Output& output = subject_.program().outputs[i];
  const Evaluated& evaluated = agreement_.outputs[i];
  const Description description = describe(found, got, want, subject_.graph(), output.value);
  comparison.ratio = description.ratio;
  comparison.detail = description.text;
  // The run's own figures would not show the fault.
  if (comparison.rel_error <= comparison.tolerance) {
    const double size = norm(want);
    const double in_f64 =
        got.is_real ? std::max(tolerances_.in_f64(i) / (size > 0 ? size : 1), tight_in_f64().relative) : 0;
    comparison.rel_error = relative_error(distance(got, want), size);
    if (comparison.rel_error <= std::min(comparison.tolerance, kMaxError))
      comparison.detail += "; found element by element in f64, where rounding cannot hide it";
    comparison.tolerance = std::min({comparison.tolerance, in_f64, kMaxError});
  }
  if (evaluated.cause) return evaluated.cause;
  if (is_expectation) {
    return blame_of(
        {{ErrorCode::kUnmetExpectation, fmt::format("{} is not what `expect` says: {}", output.name, description.text),
          output.span, description.help.empty() ? "check the formula, and the expectation itself" : description.help}});
  }
  if (evaluated.lasting_gap) return evaluated.lasting_gap;
  const char* other = subject_.program().has_own_reference ? "what `reference` gives" : "one device's";
  return blame_of(
      {{ErrorCode::kDiffersFromOneDevice, fmt::format("{} differs from {}: {}", output.name, other, description.text),
        step_that_binds(subject_.graph(), output.value, output.span), description.help}});
}

// An expectation that the run meets exactly, and one device does not, may be there to show this very fault.
Blame OutputJudge::changed_integer(size_t i, const Side& want) {
  const Blame& changed = audit_.outputs[i].changed_integer;
  if (!changed) return nullptr;
  const Targets& targets = targets_of(i);
  const Side& truth = targets.is_held_to_one_device && exists(targets.one_device) ? targets.one_device : want;
  return disagreement(got_[i], truth, tight_in_f32()) ? changed : nullptr;
}

Blame OutputJudge::missed_expectation(size_t i, Comparison& comparison) {
  const Output& output = subject_.program().outputs[i];
  const Side& want = targets_of(i).expected;
  const auto measure = [&](Effort effort) {
    const Wanted wanted = has_expected_values(output) ? Wanted::kRounded : Wanted::kExact;
    return worst(tolerances_.measure(i, got_[i], want, wanted, effort), is_out_of_tolerance);
  };
  Accuracy accuracy = measure(Effort::kEstimate);
  if (is_out_of_tolerance(accuracy) && !is_too_far(accuracy)) accuracy = measure(Effort::kBound);
  report(accuracy, comparison);
  if (!is_out_of_tolerance(accuracy)) return nullptr;

  comparison.tolerance = std::min(accuracy.tolerance, kMaxError);
  if (const std::optional<Disagreement> found = disagreement(got_[i], want, {.relative = comparison.tolerance}))
    comparison.detail = describe(*found, got_[i], want, subject_.graph(), output.value).text;
  return blame_of(lost_precision(i, ErrorCode::kUnmetExpectation,
                                 fmt::format("{} meets its expectation in exact arithmetic, but in the run it {}: {}",
                                             output.name, share_text(accuracy.error), comparison.detail)));
}

Blame OutputJudge::lack_of_evidence(size_t i, const Side& want, Comparison& comparison) {
  const Output& output = subject_.program().outputs[i];
  const Evaluated& evaluated = agreement_.outputs[i];
  const Targets& targets = targets_of(i);
  const Graph& graph = subject_.graph();
  std::string unresolved;
  if (evaluated.among_replicas.outcome == Match::kUnresolved)
    unresolved = describe_replicas(evaluated.among_replicas.elements, evaluated.ranks);
  if (evaluated.with_equals.outcome == Match::kUnresolved)
    unresolved = describe(evaluated.with_equals.elements, evaluated.ranks, evaluated.equals, graph, output.value).text;
  if (targets.is_held_to_one_device && evaluated.with_one_device.outcome == Match::kUnresolved) {
    unresolved =
        describe(evaluated.with_one_device.elements, evaluated.ranks, evaluated.one_device, graph, output.value).text;
  }
  if (!unresolved.empty()) {
    if (evaluated.unresolved_from) return evaluated.unresolved_from;
    return blame_of({ill_conditioned(output.name, step_that_binds(graph, output.value, output.span), unresolved)});
  }

  if (targets.is_held_to_one_device && exists(targets.one_device)) {
    const Accuracy accuracy =
        worst(tolerances_.measure(i, got_[i], targets.one_device, Wanted::kExact, Effort::kEstimate), is_too_far);
    if (is_too_far(accuracy)) {
      report(accuracy, comparison);
      return blame_of(lost_precision(i, ErrorCode::kLostPrecision,
                                     fmt::format("the ranks equal one device in f64, but through rounding the run's {} "
                                                 "{}, and only an output within 10% is verified",
                                                 output.name, share_text(accuracy.error))));
    }
  }
  const bool has_other_integers = !got_[i].is_real && disagreement(got_[i], want, {});
  return has_other_integers ? audit_.outputs[i].made_coarse_integer : nullptr;
}

Fault OutputJudge::lost_precision(size_t i, ErrorCode code, const std::string& message) {
  const Output& output = subject_.program().outputs[i];
  if (lost_precision_.empty()) lost_precision_ = find_lost_precision(subject_);
  Fault fault{{code, message, step_that_binds(subject_.graph(), output.value, output.span)}};
  if (const Blame& step = lost_precision_[i]; step && step->diagnostic.span.exists()) {
    fault.diagnostic.span = step->diagnostic.span;
    fault.diagnostic.why = step->diagnostic.why;
    fault.diagnostic.causes = step->diagnostic.causes;
    fault.iterations = step->iterations;
  }
  const bool is_f64 = subject_.graph().type(output.value).dtype == DType::kF64;
  fault.diagnostic.help =
      !fault.iterations.empty() && (is_f64 || tolerances_.is_chaotic(i))
          ? "each iteration magnifies the rounding of the one before: run fewer of them, or use a smaller learning rate"
          : "compute this step and what it uses in a wider type (with `cast`, or --dtype), or compare a value that "
            "cancels less; if the loss is acceptable, state a `rel_error` under `expect`";
  return fault;
}

}  // namespace spmdrun::verification
