#include "interpreter/verify/verify.h"

#include <algorithm>
#include <set>

#include "interpreter/verify/audit.h"
#include "interpreter/verify/empty_comparison.h"
#include "interpreter/verify/hidden_fault.h"
#include "interpreter/verify/judge.h"
#include "interpreter/verify/one_device.h"
#include "interpreter/verify/shortcut.h"

namespace spmdrun {
namespace verification {
namespace {

class Verifier {
 public:
  explicit Verifier(const FinishedRun& run)
      : subject_(run), program_(run.program), got_(subject_.outputs_of_the_run()) {}

  Findings run() {
    if (std::optional<std::vector<Comparison>> passed = try_shortcut(subject_, got_)) {
      findings_.outputs = std::move(*passed);
    } else {
      examine();
    }
    for (size_t i = 0; i < got_.size(); ++i) {
      const Layout& layout = program_.graph.layout(program_.outputs[i].value);
      findings_.outputs[i].name = program_.outputs[i].name;
      findings_.outputs[i].shape = layout.whole_shape(got_[i].by_piece ? 0 : got_[i].replicas[0].ranks[0]);
    }
    return std::move(findings_);
  }

 private:
  void examine() {
    audit_ = audit(subject_);
    subject_.follow(std::move(audit_.overflow_tests));
    agreement_ = compare_with_one_device(subject_, Look::kQuick);
    bool is_settled =
        agreement_.false_claims.empty() && agreement_.suspect_gradients.empty() && agreement_.hidden_factors.empty();
    for (size_t i = 0; i < got_.size() && is_settled; ++i) is_settled = judge_.is_right_in_f64(i);
    if (!is_settled) look_closely();

    std::vector<Judgement> judgements = judge_outputs();
    const auto exceeds_bound = [](const Judgement& one) {
      return one.fault && one.fault->diagnostic.code == ErrorCode::kBeyondRelError;
    };
    // Only a close look finds the step at which the difference starts.
    if (is_settled && std::any_of(judgements.begin(), judgements.end(), exceeds_bound)) {
      look_closely();
      judgements = judge_outputs();
    }
    if (const std::optional<Fault> fault = find_fault(judgements)) {
      report_mismatch(*fault);
    } else {
      report_lack_of_evidence(judgements);
    }
    for (Judgement& judgement : judgements) findings_.outputs.push_back(std::move(judgement.comparison));
  }

  void look_closely() {
    agreement_ = Agreement();
    agreement_ = compare_with_one_device(subject_, Look::kClose);
  }

  std::vector<Judgement> judge_outputs() {
    std::vector<Judgement> judgements;
    judgements.reserve(got_.size());
    for (size_t i = 0; i < got_.size(); ++i) judgements.push_back(judge_.judge(i));
    return judgements;
  }

  std::optional<Fault> find_fault(const std::vector<Judgement>& judgements) {
    std::vector<Standard> standards;
    for (const Judgement& judgement : judgements) {
      if (judgement.fault && !judgement.comparison.is_inconclusive) return *judgement.fault;
      standards.push_back(judgement.standard);
    }
    if (audit_.first_miscomputed) return *audit_.first_miscomputed;
    if (agreement_.cause_of_false_claim) return *agreement_.cause_of_false_claim;
    return find_hidden_fault(subject_, agreement_, standards);
  }

  // A difference from one device that has no pattern may be just what the algorithm is meant to give.
  void add_general_help(Diagnostic& error) const {
    const bool is_claim = error.code == ErrorCode::kFalseClaim;
    if (!error.help.empty() || (!is_claim && error.code != ErrorCode::kDiffersFromOneDevice)) return;
    error.help = is_claim ? "mend the steps that make the value, or claim the placement that it really has"
                          : "check what each rank computes here";
    if (program_.has_own_reference) return;
    if (program_.uses_mesh_size) {
      error.help +=
          ". On one device size() is 1, so a count that belongs to the model, such as that of a pipeline's stages, "
          "needs a literal";
    }
    error.help +=
        ". If the algorithm is meant to depend on the number of ranks, as local SGD does, say what one device should "
        "compute under a top-level `reference:`";
  }

  void report_mismatch(Fault fault) {
    Diagnostic& error = fault.diagnostic;
    add_general_help(error);
    findings_.cause = Cause{error.span, error.message, fault.iterations};
    findings_.diagnostics = {error};
    for (Diagnostic& claim : agreement_.false_claims) {
      if (claim.message == error.message && claim.span == error.span) continue;
      add_general_help(claim);
      findings_.diagnostics.push_back(std::move(claim));
    }
  }

  void report_lack_of_evidence(std::vector<Judgement>& judgements) {
    EmptyComparisons empty = find_empty_comparisons(program_, agreement_, got_);
    // An output is often zero because a gradient is, so the gradient comes first.
    std::vector<Fault> reasons = std::move(empty.gradients);
    const bool has_zero_gradient = !reasons.empty();
    for (size_t i = 0; i < judgements.size(); ++i) {
      if (judgements[i].fault) {
        reasons.push_back(*judgements[i].fault);
      } else if (empty.outputs[i]) {
        if (!has_zero_gradient) reasons.push_back(*empty.outputs[i]);
        Comparison& comparison = judgements[i].comparison;
        comparison = {.is_inconclusive = true,
                      .rel_error = comparison.rel_error,
                      .tolerance = comparison.tolerance,
                      .detail = empty.outputs[i]->diagnostic.message};
      }
    }
    reasons.insert(reasons.end(), agreement_.unchecked_claims.begin(), agreement_.unchecked_claims.end());
    if (reasons.empty()) return;
    findings_.is_inconclusive = true;
    findings_.cause = Cause{reasons[0].diagnostic.span, reasons[0].diagnostic.message, reasons[0].iterations};
    // The outputs of a model tend to lack evidence for one reason, so each code is reported once.
    std::set<ErrorCode> codes;
    for (Fault& reason : reasons) {
      if (codes.insert(reason.diagnostic.code).second) findings_.diagnostics.push_back(std::move(reason.diagnostic));
    }
  }

  Subject subject_;
  const CheckedProgram& program_;
  std::vector<Side> got_;
  Audit audit_;
  Agreement agreement_;
  OutputJudge judge_{subject_, got_, audit_, agreement_};
  Findings findings_;
};

}  // namespace
}  // namespace verification

Findings verify(const FinishedRun& run) { return verification::Verifier(run).run(); }

}  // namespace spmdrun
