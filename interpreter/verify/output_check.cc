#include "interpreter/verify/output_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <span>

#include "interpreter/verify/accuracy.h"
#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/expectation.h"
#include "interpreter/verify/precision_loss.h"

namespace spmdrun::verification {
namespace {

using Wanted = AccuracyModel::Wanted;

void report(const Accuracy& accuracy, Comparison& comparison) {
  comparison.rel_error = accuracy.error;
  comparison.tolerance = accuracy.tolerance;
}

// NaN is too far.
bool is_too_far(const Accuracy& accuracy) { return !(accuracy.error <= kMaxError); }
bool is_out_of_tolerance(const Accuracy& accuracy) {
  return is_too_far(accuracy) || accuracy.error > accuracy.tolerance;
}

// The first for which `is_bad` holds, or else the first of all.
Accuracy worst(const std::vector<Accuracy>& accuracies, bool (*is_bad)(const Accuracy&)) {
  const auto found = std::ranges::find_if(accuracies, is_bad);
  return found == accuracies.end() ? accuracies[0] : *found;
}

std::string error_text(double error) {
  if (std::isinf(error)) return "is not exactly zero";
  return error < 10 ? fmt::format("is off by {:.3g}%", 100 * error)
                    : fmt::format("is off by {:.3g} times its size", error);
}

std::string after_colon(const std::string& detail) { return detail.empty() ? "" : ": " + detail; }

// One output, and what it is compared with. `expected` and `one_device` have the form of `got`, and may not exist.
struct Target {
  size_t index;
  const Output& output;
  Comparand got;
  const F64Output& f64;
  const OutputFaults& audited;
  Comparand expected;
  Comparand one_device;
  bool must_equal_one_device = false;
  std::optional<Disagreement> unmet;  // between the f64 evaluation and `data`, `file` or `pieces`

  const Comparand& want() const { return expected.exists() ? expected : one_device; }
};

class OutputChecker {
 public:
  OutputChecker(Context& context, std::span<const OutputFaults> audited, F64Result& f64)
      : context_(context), audited_(audited), f64_(f64) {}

  void run(std::vector<OutputResult>& results) {
    const auto first = std::ssize(results);
    std::ranges::move(check_all(), std::back_inserter(results));
    // Only one fault of this kind is reported, so only that one is worth a search.
    auto reported = std::ranges::find_if(
        results, [](const OutputResult& result) { return result.fault && !result.comparison.is_inconclusive; });
    if (reported == results.end()) {
      reported = std::ranges::find_if(results, [](const OutputResult& result) {
        return result.fault && result.fault->diagnostic.code == ErrorCode::kLostPrecision;
      });
    }
    if (reported != results.end() && imprecise_.contains(reported->fault))
      reported->fault = with_lossiest_step(target_of(reported - results.begin() - first), *reported->fault);
  }

 private:
  std::vector<OutputResult> check_all() {
    const size_t count = context_.program().outputs.size();
    bool is_clear = f64_.false_claims.empty() && f64_.suspect_gradients.empty() && f64_.hidden_factors.empty();
    for (size_t i = 0; i < count && is_clear; ++i) is_clear = is_right_in_f64(target_of(i));
    std::vector<OutputResult> results;
    for (size_t i = 0; i < count && is_clear; ++i) {
      const FaultPtr& fault = results.emplace_back(check(target_of(i))).fault;
      is_clear = !fault || fault->diagnostic.code != ErrorCode::kBeyondRelError;
    }
    if (is_clear) return results;
    // Only a full pass tells rounding from a fault, and finds the step at which a difference starts.
    f64_ = F64Result();  // frees its tensors first
    f64_ = compare_with_one_device(context_, Pass::kFull);
    results.clear();
    for (size_t i = 0; i < count; ++i) results.push_back(check(target_of(i)));
    return results;
  }

  Target target_of(size_t i) {
    const Output& output = context_.output(i);
    const F64Output& f64 = f64_.outputs[i];
    Target target{i, output, context_.run_output(i), f64, audited_[i]};
    target.expected = has_expected_values(output) ? expected_values(output) : f64.with_equals.want;
    if (const Comparand& whole = f64.with_one_device.want; whole.exists()) {
      target.one_device = has_expected_pieces(output) ? cut_into_pieces(whole, context_.graph(), output.value) : whole;
      target.must_equal_one_device = output.is_listed || !has_expectation(output);
    }
    if (output.rel_error || !has_expectation(output)) return target;

    if (has_expected_values(output))
      target.unmet = expectations_.check(i, target.expected, f64.as_expected, target.got);
    if (target.must_equal_one_device || target.unmet || !target.one_device.exists()) return target;
    // An output is also held to one device if one device meets its expectation. For `equals`, that follows from the
    // ranks being equal to both.
    target.must_equal_one_device = has_expected_values(output)
                                       ? expectations_.is_met_by(target.one_device, i, target.expected, f64.as_expected)
                                       : f64.with_one_device.outcome == Match::kEqual;
    return target;
  }

  static bool is_right_in_f64(const Target& target) {
    return !target.unmet && target.f64.with_equals.outcome == Match::kEqual &&
           target.f64.among_replicas.outcome == Match::kEqual &&
           (!target.must_equal_one_device || target.f64.with_one_device.outcome == Match::kEqual);
  }

  OutputResult check(const Target& target) {
    OutputResult result = target.output.rel_error ? check_within_rel_error(target) : check_within_rounding(target);
    result.is_zero = is_zero(target.f64.ranks) && is_zero(target.got);
    result.has_elements = count_elements(target.f64.ranks) > 0;
    Comparison& comparison = result.comparison;
    comparison.ok = !result.fault;
    if (comparison.ok) return result;
    comparison.passed_by = Criterion::kNone;
    if (comparison.detail.empty()) comparison.detail = result.fault->diagnostic.message;
    return result;
  }

  OutputResult check_within_rel_error(const Target& target) {
    const Output& output = target.output;
    const BoundedComparison bounded = compare_within_rel_error(output, target.got, target.expected, target.one_device);
    const double bound = output.rel_error.value_or(0);
    OutputResult result{{.passed_by = Criterion::kRelError, .rel_error = bounded.error, .tolerance = bound},
                        fault_in_run(target, bounded.want),
                        bounded.must_equal_one_device ? Requirement::kWithinRelError : Requirement::kNone};
    if (result.fault || bounded.error <= bound) return result;

    std::optional<Disagreement> found = disagreement(target.got, bounded.want, {.relative = bound});
    if (!found) found = disagreement(target.got, bounded.want, {});
    const Description description =
        found ? describe(*found, target.got, bounded.want, context_.graph(), output.value) : Description();
    report_ratio(target.f64.as_expected, bounded.want, result.comparison);
    result.comparison.detail = description.text;
    const FaultPtr& cause = target.f64.cause;
    if (!std::isnan(bounded.error)) {
      result.fault = imprecise(target, ErrorCode::kBeyondRelError,
                               fmt::format("{} is off by {:.3g}{}, and rel_error allows {:.3g}{}", output.name,
                                           bounded.error, bounded.against, bound, after_colon(description.text)));
    } else if (cause && !target.expected.exists()) {
      result.fault = cause;
    } else {
      result.fault =
          share_fault({{target.expected.exists() ? ErrorCode::kUnmetExpectation : ErrorCode::kDiffersFromOneDevice,
                        fmt::format("{} is not what it should be{}", output.name, after_colon(description.text)),
                        output.span, description.help}});
    }
    return result;
  }

  // The first fault found is the one reported: in the run, in the program, in an integer, against the expectation, and
  // last a lack of evidence. A function that finds one puts the figures that show it in `comparison`.
  OutputResult check_within_rounding(const Target& target) {
    OutputResult result{.requirement = target.must_equal_one_device ? Requirement::kEqual : Requirement::kNone};
    Comparison& comparison = result.comparison;
    const Wanted wanted = has_expected_values(target.output) && !target.unmet ? Wanted::kRounded : Wanted::kExact;
    report(worst(accuracy_.measure(target.index, target.got, target.want(), wanted, Sampling::kEstimate), is_too_far),
           comparison);

    if ((result.fault = fault_in_run(target, target.want()))) {
      if (target.audited.miscomputed) report_ratio(target.got, target.want(), comparison);
      return result;
    }
    if ((result.fault = fault_in_f64(target, comparison)) || (result.fault = finite_overflow(target))) return result;
    // One device's value comes first, since an expectation may have been written to show this very change.
    const bool uses_one_device = target.must_equal_one_device && target.one_device.exists();
    if (target.audited.changed_integer &&
        disagreement(target.got, uses_one_device ? target.one_device : target.want(), tight_in_f32())) {
      comparison.tolerance = 0;
      result.fault = target.audited.changed_integer;
      return result;
    }
    if (target.expected.exists() && (result.fault = missed_expectation(target, comparison))) return result;
    result.fault = lack_of_evidence(target, comparison);
    comparison.is_inconclusive = result.fault != nullptr;
    comparison.passed_by = comparison.rel_error <= comparison.tolerance ? Criterion::kTolerance : Criterion::kAudit;
    return result;
  }

  // A miscomputed step, or a NaN or an infinity that spoils the output.
  static FaultPtr fault_in_run(const Target& target, const Comparand& want) {
    const OutputFaults& audited = target.audited;
    const Comparand& exact = target.f64.as_expected;
    if (audited.miscomputed) return audited.miscomputed;
    if (audited.made_nan) {
      const bool only_in_the_run = !distance(exact, exact).has_nan;
      return only_in_the_run && audited.overflowed ? audited.overflowed : audited.made_nan;
    }
    // An infinity that comes from neither an overflow nor a pole was merely selected at a near-tie.
    const FaultPtr& infinity = audited.overflowed ? audited.overflowed : audited.made_infinite;
    const bool shows =
        infinity && distance(target.got, exact).infinite_share > 0 && distance(target.got, want).infinite_share > 0;
    return shows ? infinity : nullptr;
  }

  // An overflow can also end in a finite value, as x / inf does. That is a fault, unless the expectation has that
  // value.
  FaultPtr finite_overflow(const Target& target) {
    if (shows_saturation(target)) return target.audited.saturated;
    if (!target.audited.overflowed) return nullptr;
    const double off =
        std::min(distance(target.got, target.want()).finite, distance(target.got, target.f64.as_expected).finite);
    const double tolerance = accuracy_.at_own_types(target.index);
    const bool shows = off > tolerance && accuracy_.is_changed_by_overflow(target.index, tolerance / 2);
    return shows ? target.audited.overflowed : nullptr;
  }

  // An 8-bit float's tolerance is wide enough to hide a few values that were cut off, so here any change counts.
  bool shows_saturation(const Target& target) {
    // Saturation changes a value by at least 1/29, which is from 464 to 448.
    constexpr double kLessThanSaturation = 0x1p-7;
    if (!target.audited.saturated) return false;
    const bool is_expected = has_expected_values(target.output) &&
                             !disagreement(target.got, target.expected, {.relative = kLessThanSaturation});
    return !is_expected && accuracy_.is_changed_by_overflow(target.index, 0);
  }

  FaultPtr fault_in_f64(const Target& target, Comparison& comparison) {
    const Output& output = target.output;
    const F64Output& f64 = target.f64;
    if (target.unmet || f64.with_equals.outcome == Match::kDifferent) {
      const Description found = report_difference(
          target,
          target.unmet ? Match{f64.as_expected, target.expected, Match::kDifferent, *target.unmet} : f64.with_equals,
          comparison);
      if (f64.cause) return f64.cause;
      return share_fault(
          {{ErrorCode::kUnmetExpectation, fmt::format("{} is not what `expect` says: {}", output.name, found.text),
            output.span, found.help.empty() ? "check the formula, and the expectation itself" : found.help}});
    }
    const Match& match = f64.with_one_device;
    const bool differs = match.outcome == Match::kDifferent || (match.outcome == Match::kUnresolved && f64.divergence);
    if (target.must_equal_one_device && differs) {
      const Description found = report_difference(target, match, comparison);
      const char* other =
          context_.program().has_own_reference ? "the result of `reference`" : "the single-device result";
      Fault fault{{ErrorCode::kDiffersFromOneDevice,
                   fmt::format("{} differs from {}: {}", output.name, other, found.text), step_of(output), found.help}};
      if (f64.cause || f64.divergence) fault = f64.cause ? *f64.cause : *f64.divergence;
      if (has_expectation(output) && output.is_listed) {
        fault.diagnostic.causes.push_back({output.span,
                                           "this output satisfies its expectation, but a name under `outputs` is also "
                                           "compared with the single-device result"});
      }
      return share_fault(std::move(fault));
    }
    if (f64.among_replicas.outcome != Match::kDifferent) return nullptr;
    comparison.detail = describe_replicas(f64.among_replicas.elements, f64.ranks);
    return share_fault(
        {{ErrorCode::kReplicasDiffer, fmt::format("the replicas of {} differ: {}", output.name, comparison.detail),
          step_of(output),
          "look for a collective that is missing, or that acts on too few axes; if each rank should have a "
          "value of its own, state them with `pieces` under `expect`"}});
  }

  void report_ratio(const Comparand& got, const Comparand& want, Comparison& comparison) const {
    comparison.ratio = constant_ratio(got, want);
    comparison.is_ratio_trivial = !is_meaningful_factor(comparison.ratio, want, context_.graph().mesh);
  }

  // Describes a difference in f64. If the run's own error and tolerance would not show it, those in f64 replace them.
  Description report_difference(const Target& target, const Match& match, Comparison& comparison) {
    Description description = describe(match.elements, match.got, match.want, context_.graph(), target.output.value);
    comparison.ratio = description.ratio;
    comparison.is_ratio_trivial = !is_meaningful_factor(description.ratio, match.want, context_.graph().mesh);
    comparison.detail = description.text;
    if (comparison.rel_error <= comparison.tolerance) {
      const double size = norm(match.want);
      const double in_f64 =
          match.got.is_real ? std::max(accuracy_.in_f64(target.index) / (size > 0 ? size : 1), tight_in_f64().relative)
                            : 0;
      comparison.rel_error = relative_error(distance(match.got, match.want), size);
      if (comparison.rel_error <= std::min(comparison.tolerance, kMaxError))
        comparison.detail +=
            "; this was found by comparing each element in f64, where rounding cannot hide a difference";
      comparison.tolerance = std::min({comparison.tolerance, in_f64, kMaxError});
    }
    return description;
  }

  FaultPtr missed_expectation(const Target& target, Comparison& comparison) {
    const Output& output = target.output;
    const auto measure = [&](Sampling sampling) {
      const Wanted wanted = has_expected_values(output) ? Wanted::kRounded : Wanted::kExact;
      return worst(accuracy_.measure(target.index, target.got, target.expected, wanted, sampling), is_out_of_tolerance);
    };
    Accuracy accuracy = measure(Sampling::kEstimate);
    if (is_out_of_tolerance(accuracy) && !is_too_far(accuracy)) accuracy = measure(Sampling::kBound);
    report(accuracy, comparison);
    if (!is_out_of_tolerance(accuracy)) return nullptr;

    comparison.tolerance = std::min(accuracy.tolerance, kMaxError);
    if (const auto found = disagreement(target.got, target.expected, {.relative = comparison.tolerance}))
      comparison.detail = describe(*found, target.got, target.expected, context_.graph(), output.value).text;
    return imprecise(target, ErrorCode::kUnmetExpectation,
                     fmt::format("{} satisfies its expectation in exact arithmetic, but in the run it {}{}",
                                 output.name, error_text(accuracy.error), after_colon(comparison.detail)));
  }

  FaultPtr lack_of_evidence(const Target& target, Comparison& comparison) {
    const Output& output = target.output;
    const F64Output& f64 = target.f64;
    std::optional<std::string> unresolved;
    const bool is_open = target.must_equal_one_device && f64.with_one_device.outcome == Match::kUnresolved;
    if (const Match& match = is_open ? f64.with_one_device : f64.with_equals; match.outcome == Match::kUnresolved) {
      unresolved = describe(match.elements, match.got, match.want, context_.graph(), output.value).text;
    } else if (f64.among_replicas.outcome == Match::kUnresolved) {
      unresolved = describe_replicas(f64.among_replicas.elements, f64.ranks);
    }
    if (unresolved && f64.unresolved_from) return f64.unresolved_from;
    if (unresolved) return share_fault({ill_conditioned(output.name, step_of(output), *unresolved)});

    if (target.must_equal_one_device && target.one_device.exists()) {
      const Accuracy accuracy =
          worst(accuracy_.measure(target.index, target.got, target.one_device, Wanted::kExact, Sampling::kEstimate),
                is_too_far);
      if (is_too_far(accuracy)) {
        report(accuracy, comparison);
        return imprecise(target, ErrorCode::kLostPrecision,
                         fmt::format("the ranks match the single-device result in f64, but because of rounding, {} {} "
                                     "in the run, and an output must be within 10% to be verified",
                                     output.name, error_text(accuracy.error)));
      }
    }
    const bool has_other_integers = !target.got.is_real && disagreement(target.got, target.want(), {});
    return has_other_integers ? target.audited.made_coarse_integer : nullptr;
  }

  // A fault that rounding or a codec may explain. run() finds its step and its help.
  FaultPtr imprecise(const Target& target, ErrorCode code, const std::string& message) {
    return *imprecise_.insert(share_fault({{code, message, step_of(target.output)}})).first;
  }

  FaultPtr with_lossiest_step(const Target& target, Fault fault) {
    Diagnostic& error = fault.diagnostic;
    const Comparand without = without_codecs(context_, target.index);
    const Comparand& exact = without.exists() ? without : target.f64.as_expected;
    const bool is_bounded = error.code == ErrorCode::kBeyondRelError;
    if (is_bounded) {
      const BoundedComparison bounded =
          compare_within_rel_error(target.output, exact, target.expected, target.one_device);
      if (!(bounded.error <= target.output.rel_error.value_or(0))) {
        // Every value after a codec differs from one device's, so there the first that does is no cause.
        if (target.f64.cause && !without.exists()) error.span = target.f64.cause->diagnostic.span;
        error.help = help_without_loss(target, exact, bounded, without.exists());
        return share_fault(std::move(fault));
      }
    }
    const std::optional<LossyStep> step = find_lossiest_step(context_, target.index, exact);
    if (step) {
      error.span = step->span;
      error.why = step->why;
    }
    error.help =
        help_for_loss(target, step) + (is_bounded ? "; if the loss is acceptable, raise `rel_error`"
                                                  : "; if the loss is acceptable, state a `rel_error` under `expect`");
    return share_fault(std::move(fault));
  }

  // For an output that misses its bound with no rounding and no codec.
  std::string help_without_loss(const Target& target, const Comparand& exact, const BoundedComparison& bounded,
                                bool has_codec) const {
    const std::optional<Disagreement> found = disagreement(exact, bounded.want, tight_in_f64());
    const std::string pattern =
        found ? describe(*found, exact, bounded.want, context_.graph(), target.output.value).help : "";
    return fmt::format(
        "with every step in f64{} it is still off by {:.3g}, so more precision in the steps would not help; {}",
        has_codec ? " and no codec" : "", bounded.error,
        !pattern.empty()           ? pattern
        : target.expected.exists() ? "check the steps, and the expectation itself"
                                   : "check what each rank computes");
  }

  std::string help_for_loss(const Target& target, const std::optional<LossyStep>& step) {
    if (step && step->is_codec) return "try a more precise codec";
    if (step && is_float8(step->dtype)) {
      return fmt::format(
          "if the values are small, scale them towards {:g} before the cast, and scale them back after it; otherwise "
          "try a wider type",
          largest_finite(step->dtype));
    }
    const bool is_f64 = context_.graph().type(target.output.value).dtype == DType::kF64;
    if (accuracy_.comes_from_a_loop(target.index) && (is_f64 || accuracy_.is_chaotic(target.index))) {
      return "each iteration may magnify the rounding of the previous one: try fewer iterations, or a smaller learning "
             "rate";
    }
    return fmt::format("try {} in a wider type (with `cast`, or --dtype), or a formula with less cancellation",
                       step ? "this step, and those that use its result," : "the steps that lead here");
  }

  Span step_of(const Output& output) const { return step_that_binds(context_.graph(), output.value, output.span); }

  Context& context_;
  std::span<const OutputFaults> audited_;
  F64Result& f64_;
  AccuracyModel accuracy_{context_, f64_};
  Expectations expectations_{context_};
  std::set<FaultPtr> imprecise_;
};

}  // namespace

void check_outputs(Context& context, const Audit& audit, F64Result& f64, std::vector<OutputResult>& results) {
  OutputChecker(context, std::span(audit.outputs).subspan(results.size()), f64).run(results);
}

}  // namespace spmdrun::verification
