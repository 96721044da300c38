#include "interpreter/verify/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/verify/audit.h"
#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/cost.h"
#include "interpreter/verify/expectation.h"
#include "interpreter/verify/one_device.h"
#include "interpreter/verify/rounding.h"
#include "interpreter/verify/tolerance.h"

namespace spmdrun {
namespace verification {
namespace {

constexpr double kLargestTolerance = 1e300;

// Where what is wanted is zero, errors are absolute.
double scale_of(double norm) { return norm > 0 ? norm : 1; }

double relative_error(const Distance& off, double scale) {
  if (off.shapes_differ || off.has_nan) return NAN;
  return off.infinities_differ ? INFINITY : std::min(off.finite / scale, kLargestTolerance);
}

// For an output with a `rel_error`.
Comparison within_stated_bound(const Output& output, const Side& got, const Side& want) {
  const Distance off = distance(got, want);
  const double size = norm(want);
  const double error = size == 0 && off.finite > 0 ? INFINITY : relative_error(off, scale_of(size));
  const double bound = output.rel_error.value_or(0);
  return {.ok = error <= bound, .rel_error = error, .tolerance = bound};
}

class Verifier {
 public:
  explicit Verifier(const FinishedRun& run)
      : subject_(run), outputs_(run.program.outputs), got_(subject_.outputs_of_the_run()) {}

  Findings run() {
    const bool can_be_wrong = verification::can_be_wrong(subject_.program());
    if (subject_.is_large() && !can_be_wrong && has_tight_types()) {
      plain::Evaluator reference = subject_.on_one_device();
      choose_wanted(subject_.outputs_of(reference, "evaluating on one device"));
      if (passes_at_once()) return std::move(findings_);
    }
    compare(Look::kQuick);
    if (!agreement_.is_complete()) compare(Look::kClose);
    const bool needs_no_audit = subject_.is_large() && can_be_wrong && has_tight_types() && agreement_.is_complete();
    if (!needs_no_audit || !passes_at_once()) judge_outputs();
    for (Diagnostic& warning : agreement_.unreached_claims) findings_.diagnostics.push_back(std::move(warning));
    if (std::optional<Diagnostic>& warning = agreement_.hidden_fault) {
      if (cause_ && cause_->diagnostic.message == warning->message) {
        warning->message = "this gradient differs from one device's, as the error says";
        warning->help.clear();
      }
      findings_.diagnostics.push_back(*warning);
    }
    return std::move(findings_);
  }

 private:
  DType dtype_of(size_t i) const { return subject_.graph().type(outputs_[i].value).dtype; }

  void choose_wanted(std::vector<Side> one_device) {
    want_ = std::move(one_device);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (has_expected_values(outputs_[i])) want_[i] = expected_values(outputs_[i]);
    }
  }

  void compare(Look look) {
    want_.clear();
    agreement_ = Agreement();
    agreement_ = compare_with_one_device(subject_, look);
    has_looked_closely_ = look == Look::kClose;
    std::vector<Side> one_device;
    for (const Evaluated& output : agreement_.outputs) one_device.push_back(output.one_device);
    choose_wanted(std::move(one_device));
  }

  Comparison named(Comparison comparison, size_t i) const {
    const Layout& layout = subject_.graph().layout(outputs_[i].value);
    comparison.name = outputs_[i].name;
    comparison.shape = layout.whole_shape(got_[i].by_piece ? 0 : got_[i].replicas[0].ranks[0]);
    return comparison;
  }

  bool has_tight_types() const {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (is_half(dtype_of(i)) && !outputs_[i].rel_error) return false;
    }
    return true;
  }

  bool passes_at_once() {
    std::vector<Comparison> passed;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].rel_error) {
        passed.push_back(named(within_stated_bound(outputs_[i], got_[i], want_[i]), i));
        if (!passed.back().ok) return false;
        continue;
      }
      const Leeway tight = dtype_of(i) == DType::kF32 ? tight_in_f32() : tight_in_f64();
      if (disagreement(got_[i], want_[i], tight)) return false;
      const double error = relative_error(distance(got_[i], want_[i]), scale_of(norm(want_[i])));
      const double tolerance = std::max(error, got_[i].is_real ? tight.relative : 0);
      passed.push_back(named({.ok = true, .rel_error = error, .tolerance = tolerance}, i));
    }
    findings_.outputs = std::move(passed);
    return true;
  }

  void judge_outputs() {
    audit_ = audit(subject_);
    for (size_t i = 0; i < outputs_.size(); ++i) findings_.outputs.push_back(named(judge(i), i));
    if (audit_.first_miscomputed) blame(*audit_.first_miscomputed);
    if (agreement_.cause_of_false_claim) blame(*agreement_.cause_of_false_claim);
    if (cause_) {
      const Diagnostic& error = cause_->diagnostic;
      findings_.cause = Cause{error.span, error.message, cause_->iterations};
      const auto is_the_cause = [&](const Diagnostic& claim) {
        return claim.message == error.message && claim.span == error.span;
      };
      std::erase_if(agreement_.false_claims, is_the_cause);
      findings_.diagnostics.insert(findings_.diagnostics.begin(), agreement_.false_claims.begin(),
                                   agreement_.false_claims.end());
      findings_.diagnostics.insert(findings_.diagnostics.begin(), error);
    }
  }

  // The first cause stands.
  void blame(const Fault& cause) {
    if (!cause_) cause_ = cause;
  }

  Comparison judge(size_t i) {
    const Output& output = outputs_[i];
    const Distance off = distance(got_[i], want_[i]);
    const double size = norm(want_[i]);
    Comparison comparison = output.rel_error ? within_stated_bound(output, got_[i], want_[i]) : Comparison();
    std::optional<Disagreement> found = agreement_.outputs[i].disagreement;
    if (output.rel_error) {
      if (!comparison.ok) found = disagreement(got_[i], want_[i], {.relative = *output.rel_error});
    } else {
      if (has_expected_values(output)) found = expectations_.check(i, want_[i], agreement_.outputs[i].ranks, got_[i]);
      const double least = got_[i].is_real ? 2 * unit_roundoff(dtype_of(i)) : 0;
      comparison.rel_error = relative_error(off, scale_of(size));
      comparison.tolerance = std::clamp(tolerances_.at_own_types(i) / scale_of(size), least, kLargestTolerance);
      comparison.ok = !found && !off.has_nan;
    }

    const Blame mishap = mishap_of(i, off, comparison.ok);
    if (mishap) {
      comparison.ok = false;
      comparison.detail = mishap->diagnostic.message;
      if (audit_.outputs[i].miscomputed) comparison.ratio = constant_ratio(got_[i], want_[i]);
      blame(*mishap);
    } else if (!comparison.ok) {
      explain(i, found, comparison);
    } else if (!output.rel_error) {
      accept(i, off, size, comparison);
    }
    return comparison;
  }

  // What went wrong in the run itself, if that spoils the output.
  Blame mishap_of(size_t i, const Distance& off, bool is_otherwise_ok) {
    const History& history = audit_.outputs[i];
    if (history.miscomputed) return history.miscomputed;
    const Side& exact = agreement_.outputs[i].ranks;
    const Distance from_exact = distance(got_[i], exact);
    if (history.made_nan) {
      const bool only_in_the_run = !distance(exact, exact).has_nan;
      return only_in_the_run && history.overflowed ? history.overflowed : history.made_nan;
    }
    // An infinity with neither history was merely chosen at a near-tie.
    if (from_exact.infinities_differ && off.infinities_differ && (history.overflowed || history.made_infinite)) {
      return history.overflowed ? history.overflowed : history.made_infinite;
    }
    // An overflow can also end in a finite value, as x / inf does. That is no rounding, unless it is what was expected.
    const bool may_be_spoilt = history.overflowed && is_otherwise_ok && !outputs_[i].rel_error;
    if (may_be_spoilt && std::min(off.finite, from_exact.finite) > tolerances_.at_own_types(i) &&
        tolerances_.is_changed_by_overflow(i)) {
      return history.overflowed;
    }
    return nullptr;
  }

  void explain(size_t i, std::optional<Disagreement> found, Comparison& comparison) {
    const Output& output = outputs_[i];
    const bool is_exact = found && !output.rel_error;
    if (!found) found = disagreement(got_[i], want_[i], {});
    if (!has_looked_closely_ && !cause_) compare(Look::kClose);
    const Evaluated& evaluated = agreement_.outputs[i];
    Description description;
    if (found)
      description = describe(*found, is_exact ? evaluated.ranks : got_[i], want_[i], subject_.graph(), output.value);
    comparison.ratio = is_exact ? description.ratio : constant_ratio(evaluated.ranks, want_[i]);
    comparison.detail = description.text;
    if (is_exact && comparison.rel_error <= comparison.tolerance) {
      comparison.rel_error = relative_error(distance(evaluated.ranks, want_[i]), scale_of(norm(want_[i])));
      comparison.detail += "; found element by element in f64, where rounding cannot hide it";
      comparison.tolerance = std::min(comparison.tolerance, tolerances_.in_f64(i) / scale_of(norm(want_[i])));
    }

    const bool has_own_target = has_expected_values(output) || output.equals != kNoValue;
    if (output.rel_error && !std::isnan(comparison.rel_error)) {
      blame({{"beyond-rel-error",
              fmt::format("{} is off by {:.3g}, and rel_error allows {:.3g}: {}", output.name, comparison.rel_error,
                          comparison.tolerance, description.text),
              evaluated.cause ? evaluated.cause->diagnostic.span : output.span,
              "allow more, or use a finer codec or a wider type"}});
    } else if (evaluated.cause) {
      blame(*evaluated.cause);
    } else if (has_own_target) {
      blame({{"unmet-expectation", fmt::format("{} is not what `expect` says: {}", output.name, description.text),
              output.span,
              description.help.empty() ? "check the formula, and the expectation itself" : description.help}});
    } else {
      blame({{"differs-from-one-device", fmt::format("{} differs from one device's: {}", output.name, description.text),
              binding_of(output), description.help}});
    }
  }

  // The step that gave the output its value.
  Span binding_of(const Output& output) const {
    const Graph& graph = subject_.graph();
    ValueId value = output.value;
    while (std::holds_alternative<form::LoopEnd>(graph.definer(value).form)) {
      const Instruction& end = graph.definer(value);
      value = end.operands[std::find(end.results.begin(), end.results.end(), value) - end.results.begin()];
    }
    const Origin& origin = graph.origin(graph.definer(value));
    if (origin.backward && origin.grad.exists()) return origin.grad;
    if (origin.step.exists()) return origin.step;
    return origin.span.exists() ? origin.span : output.span;
  }

  // The program is right and every step of the run is within rounding, so rounding explains the whole error.
  void accept(size_t i, const Distance& off, double size, Comparison& comparison) {
    comparison.rel_error = std::min(off.finite / scale_of(size), kLargestTolerance);
    if (comparison.rel_error > comparison.tolerance) comparison.tolerance = 2 * comparison.rel_error;
    const bool is_unsettled_in_f64 = got_[i].is_real && !has_expected_values(outputs_[i]) &&
                                     distance(agreement_.outputs[i].ranks, want_[i]).finite > 1e-3 * size;
    if (size == 0 || (comparison.tolerance < 1 && comparison.rel_error < 0.25 && !is_unsettled_in_f64)) return;
    if (tolerances_.is_zero(i, size)) {
      comparison.rel_error *= size;
      comparison.tolerance *= size;
      return;
    }
    findings_.diagnostics.push_back(
        {.code = "weak-check",
         .message =
             fmt::format("rounding alone can move {} by {:.2g} times its size, so this check says little about it",
                         outputs_[i].name, comparison.tolerance),
         .span = outputs_[i].span,
         .help =
             is_unsettled_in_f64
                 ? "the computation is ill-conditioned even in f64: compare an earlier value, or run fewer iterations"
                 : "use a wider type (--dtype), or compare a value that cancels less",
         .severity = Diagnostic::kWarning});
  }

  Subject subject_;
  const std::vector<Output>& outputs_;
  std::vector<Side> got_;
  std::vector<Side> want_;
  Agreement agreement_;
  bool has_looked_closely_ = false;
  Audit audit_;
  Expectations expectations_{subject_};
  Tolerances tolerances_{subject_, agreement_};
  std::optional<Fault> cause_;
  Findings findings_;
};

}  // namespace
}  // namespace verification

Findings verify(const FinishedRun& run) { return verification::Verifier(run).run(); }

}  // namespace spmdrun
