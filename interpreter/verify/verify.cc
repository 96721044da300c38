#include "interpreter/verify/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "interpreter/verify/blame.h"
#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/conditions.h"
#include "interpreter/verify/context.h"
#include "interpreter/verify/expectation.h"
#include "interpreter/verify/output_check.h"
#include "interpreter/verify/slice.h"

namespace spmdrun {
namespace verification {
namespace {

class Verifier {
 public:
  explicit Verifier(const FinishedRun& run) : context_(run), program_(run.program), graph_(run.program.graph) {}

  Findings run() {
    if (!may_take_shortcut(program_) || !try_shortcut()) check_in_full();
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      const Output& output = program_.outputs[i];
      const Layout& layout = graph_.layout(output.value);
      int rank = 0;
      while (!has_expected_pieces(output) && !layout.is_held_by(graph_.mesh, rank)) ++rank;
      findings_.outputs[i].name = output.name;
      findings_.outputs[i].shape = layout.whole_shape(rank);
    }
    return std::move(findings_);
  }

 private:
  // Where the placement rules prove the program right, a large run needs neither the audit nor an f64 evaluation of its
  // ranks, provided that all its outputs are within a tight bound of one device's. Each is compared as soon as it is
  // made, and then freed.
  bool try_shortcut() {
    std::multimap<ValueId, size_t> awaited;
    for (size_t i = 0; i < program_.outputs.size(); ++i) awaited.emplace(program_.outputs[i].reference, i);
    std::vector<Comparison> comparisons(awaited.size());
    const auto pass = [&](ValueId value, const eval::Evaluator& reference) {
      for (auto [entry, end] = awaited.equal_range(value); entry != end; ++entry) {
        const Comparand one_device =
            value == kNoValue ? Comparand() : wholes_of(reference.value(value), reference.graph(), value);
        if (!(comparisons[entry->second] = compare_tightly(entry->second, one_device)).ok) return false;
      }
      return true;
    };
    eval::Evaluator reference = context_.on_one_device_keeping_nothing();
    if (!pass(kNoValue, reference)) return false;
    while (!reference.done()) {
      context_.step(reference, "evaluating on one device");
      if (!std::ranges::all_of(reference.results(), [&](ValueId value) { return pass(value, reference); }))
        return false;
    }
    if (!std::ranges::all_of(comparisons, &Comparison::ok)) return false;
    findings_.outputs = std::move(comparisons);
    return true;
  }

  Comparison compare_tightly(size_t index, const Comparand& one_device) const {
    const Output& output = program_.outputs[index];
    const Comparand got = context_.run_output(index);
    const Comparand expected = expected_values(output);
    Comparison comparison;
    if (output.rel_error) {
      const double error = compare_within_rel_error(output, got, expected, one_device).error;
      comparison = {.passed_by = Criterion::kRelError, .rel_error = error, .tolerance = *output.rel_error};
    } else {
      const Tolerance tight = graph_.type(output.value).dtype == DType::kF32 ? tight_in_f32() : tight_in_f64();
      for (const Comparand* want : {&expected, &one_device}) {
        if (want->exists() && disagreement(got, *want, tight)) return {};
      }
      const Comparand& want = expected.exists() ? expected : one_device;
      comparison = {.passed_by = Criterion::kElementwise,
                    .rel_error = relative_error(distance(got, want), norm(want)),
                    .tolerance = got.is_real ? tight.relative : 0};
    }
    comparison.ok = comparison.rel_error <= comparison.tolerance;
    return comparison;
  }

  void check_in_full() {
    audit_ = audit(context_);
    // A submission could overflow on purpose, and so choose the branch that the exercise's reference takes.
    if (!context_.program().is_submission) context_.set_overflow_tests(std::move(audit_.overflow_tests));
    findings_ = compare();
    if (audit_.conditions.empty() || is_mismatch(findings_)) return;
    if (findings_.is_inconclusive || can_be_wrong(program_)) check_path_of_the_run();
  }

  static bool is_mismatch(const Findings& findings) { return findings.cause && !findings.is_inconclusive; }

  // Where the run and exact arithmetic take different branches, the program has to be right on both paths.
  void check_path_of_the_run() {
    Findings exact = std::exchange(findings_, {});
    f64_ = F64Result();
    RoundedConditions rounded = find_rounded_conditions(context_, audit_.conditions);
    const bool has_one_path = rounded.outcomes.empty();
    context_.impose(std::move(rounded.outcomes));
    Findings followed = has_one_path ? Findings() : compare();
    const std::string turn = "rounding decides this condition" + iteration_text(rounded.iterations);
    // A `reference` and expected values cannot follow the run, so a difference from them shows no fault.
    const bool is_in_doubt = is_mismatch(followed) && (program_.has_own_reference ||
                                                       followed.diagnostics[0].code == ErrorCode::kUnmetExpectation);
    const bool is_the_loss =
        !has_one_path && !followed.cause && exact.cause && exact.diagnostics[0].code == ErrorCode::kLostPrecision;
    if (is_in_doubt || is_the_loss) {
      const std::string message = is_in_doubt ? "the branch that the run took cannot be checked against `reference` or "
                                                "`expect`, since exact arithmetic does not take it"
                                              : exact.diagnostics[0].message;
      exact.diagnostics = {
          {ErrorCode::kLostPrecision, message, rounded.first,
           "compute the condition in a wider type, or compare with a margin, as in `loss < best - 1e-4`", turn}};
      exact.cause = Cause{rounded.first, exact.diagnostics[0].message, rounded.iterations};
      exact.is_inconclusive = true;
    } else if (is_mismatch(followed) || (followed.cause && !exact.cause)) {
      followed.diagnostics[0].causes.push_back(
          {rounded.first, turn + ", and the error shows only on the path that the run took"});
      exact = std::move(followed);
      exact.needs_rounding = true;
    }
    findings_ = std::move(exact);
  }

  Findings compare() {
    results_.clear();
    if (!check_in_slices()) {
      results_.clear();
      f64_ = compare_with_one_device(context_, Pass::kQuick);
      check_outputs(context_, audit_, f64_, results_);
    }
    if (const std::optional<Mismatch> mismatch = find_mismatch()) {
      report_mismatch(*mismatch);
    } else {
      report_lack_of_evidence();
    }
    for (OutputResult& result : results_) findings_.outputs.push_back(std::move(result.comparison));
    return std::exchange(findings_, {});
  }

  // False if there are no slices, or if they leave a gradient in doubt: only all outputs together can settle that.
  bool check_in_slices() {
    const std::vector<OutputRange> ranges = plan_slices(program_, context_.run().slice_bytes);
    bool has_suspects = false;
    for (const OutputRange range : ranges) {
      const CheckedProgram slice = slice_of(program_, range);
      const FinishedRun& whole = context_.run();
      const FinishedRun run = {slice,          whole.outputs.subspan(range.first, range.count),
                               whole.replay,   whole.is_deterministic,
                               whole.progress, whole.reserve};
      Context context(run, context_);
      F64Result f64 = compare_with_one_device(context, Pass::kQuick);
      check_outputs(context, audit_, f64, results_);
      has_suspects |= !f64.suspect_gradients.empty() || !f64.hidden_factors.empty();
      // Every slice has all the claims and gradients, so the first to object speaks for them all.
      if (f64_.false_claims.empty()) {
        f64_.false_claims = std::move(f64.false_claims);
        f64_.cause_of_false_claim = f64.cause_of_false_claim;
      }
      if (f64_.unchecked_claims.empty()) f64_.unchecked_claims = std::move(f64.unchecked_claims);
      if (f64_.zero_gradients.empty()) f64_.zero_gradients = std::move(f64.zero_gradients);
    }
    return !ranges.empty() && (!has_suspects || find_plain_mismatch());
  }

  std::optional<Mismatch> find_plain_mismatch() const {
    for (size_t i = 0; i < results_.size(); ++i) {
      const OutputResult& result = results_[i];
      if (result.fault && !result.comparison.is_inconclusive) return {{*result.fault, i, result.comparison.detail}};
    }
    if (audit_.first_miscomputed) return {{*audit_.first_miscomputed}};
    if (f64_.cause_of_false_claim) return {{*f64_.cause_of_false_claim}};
    return std::nullopt;
  }

  std::optional<Mismatch> find_mismatch() {
    if (std::optional<Mismatch> plain = find_plain_mismatch()) return plain;
    std::vector<Requirement> requirements(results_.size());
    std::ranges::transform(results_, requirements.begin(), &OutputResult::requirement);
    const std::optional<Fault> hidden = find_hidden_fault(context_, f64_, requirements);
    return hidden ? std::optional(Mismatch{*hidden}) : std::nullopt;
  }

  void report_mismatch(const Mismatch& mismatch) {
    f64_.outputs.clear();  // frees their tensors for the next evaluation
    const std::vector<Fault> faults = blame(context_, mismatch, f64_.false_claims);
    findings_.cause = Cause{faults[0].diagnostic.span, faults[0].diagnostic.message, faults[0].iterations};
    for (const Fault& fault : faults) findings_.diagnostics.push_back(fault.diagnostic);
    if (mismatch.output) note_unlike_pair(program_.outputs[*mismatch.output].value, findings_.diagnostics[0]);
  }

  // Calls that pair up crosswise look right one by one.
  void note_unlike_pair(ValueId output, Diagnostic& error) const {
    if (std::ranges::none_of(graph_.locations, [](const Location& one) { return one.paired.exists(); })) return;
    const ValueSet reaches_output = ancestors(graph_, {output});
    for (const Instruction& instruction : graph_.instructions) {
      const Location& location = graph_.location(instruction);
      if (!location.paired.exists() || !std::holds_alternative<op::Collective>(instruction.op) ||
          std::ranges::none_of(instruction.results, [&](ValueId result) { return reaches_output[result]; }))
        continue;
      error.causes.push_back(
          {location.span,
           "calls are matched in the order in which each rank makes them, so this call on some ranks ..."});
      error.causes.push_back({location.paired, "... is matched with this call on other ranks"});
      return;
    }
  }

  // Zeros are equal however they are reduced, so comparing them says nothing about per_rank code. The next two
  // functions find such comparisons.
  std::vector<Fault> zero_gradients() const {
    if (f64_.zero_gradients.empty()) return {};
    std::vector<ValueId> outputs;  // except those that are expected to be zero
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      if (!has_expectation(program_.outputs[i]) || !results_[i].is_zero) outputs.push_back(program_.outputs[i].value);
    }
    const ValueSet reaches_output = ancestors(graph_, std::move(outputs));
    const auto reaches = [&](int probe) { return reaches_output[graph_.instructions[probe].operands[0]]; };
    std::vector<Fault> faults;
    for (const std::vector<int>& probes : f64_.zero_gradients) {
      if (std::ranges::none_of(probes, reaches)) continue;
      faults.push_back({{ErrorCode::kEmptyComparison,
                         "this gradient is exactly zero on every rank each time that it is computed, so the outputs "
                         "would be the same however it was reduced",
                         graph_.location(graph_.instructions[probes[0]]).span,
                         "start from inputs for which the gradient is not zero, such as random ones in place of `init: "
                         "zeros`, or run one more iteration of training"}});
    }
    return faults;
  }

  std::optional<Fault> zero_output(size_t i) {
    const Output& output = program_.outputs[i];
    if (has_expectation(output) || !results_[i].is_zero) return std::nullopt;
    const bool has_elements = results_[i].has_elements;
    if (!has_elements && output.has_expected_shape) return std::nullopt;
    const auto is_per_rank = [&](ValueId value) { return graph_.location(graph_.definer(value)).per_rank; };
    if (from_per_rank_.empty()) from_per_rank_ = descendants(graph_, is_per_rank);
    if (!from_per_rank_[output.value]) return std::nullopt;
    return Fault{{ErrorCode::kEmptyComparison,
                  fmt::format("{} is {} on the ranks and on one device, so comparing the two says nothing about the "
                              "per_rank code that computed it",
                              output.name, has_elements ? "exactly zero" : "empty"),
                  step_that_binds(graph_, output.value, output.span),
                  has_elements ? "use inputs for which the output is not zero, such as random ones in place of `init: "
                                 "zeros`; if it should be zero, say so with `data` or `equals` under `expect`"
                               : "use shapes for which the output has elements; if it should be empty, say so with "
                                 "`data: []` under `expect`"}};
  }

  void report_lack_of_evidence() {
    // An output is often zero because a gradient is, and then only the gradient is reported.
    std::vector<Fault> reasons = zero_gradients();
    const bool has_zero_gradient = !reasons.empty();
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i].fault) {
        reasons.push_back(*results_[i].fault);
      } else if (const std::optional<Fault> zero = zero_output(i)) {
        if (!has_zero_gradient) reasons.push_back(*zero);
        Comparison& comparison = results_[i].comparison;
        comparison = {.is_inconclusive = true,
                      .rel_error = comparison.rel_error,
                      .tolerance = comparison.tolerance,
                      .detail = zero->diagnostic.message};
      }
    }
    reasons.insert(reasons.end(), f64_.unchecked_claims.begin(), f64_.unchecked_claims.end());
    if (reasons.empty()) return;
    findings_.is_inconclusive = true;
    findings_.cause = Cause{reasons[0].diagnostic.span, reasons[0].diagnostic.message, reasons[0].iterations};
    // The outputs of a model tend to lack evidence for one reason, so each code is reported once.
    std::set<ErrorCode> codes;
    for (Fault& reason : reasons) {
      if (codes.insert(reason.diagnostic.code).second) findings_.diagnostics.push_back(std::move(reason.diagnostic));
    }
  }

  Context context_;
  const CheckedProgram& program_;
  const Graph& graph_;
  Audit audit_;
  F64Result f64_;
  std::vector<OutputResult> results_;
  ValueSet from_per_rank_;
  Findings findings_;
};

}  // namespace
}  // namespace verification

Findings verify(const FinishedRun& run) { return verification::Verifier(run).run(); }

}  // namespace spmdrun
