// Weighs the evidence about one output.
#pragma once

#include <optional>
#include <vector>

#include "interpreter/verify/audit.h"
#include "interpreter/verify/expectation.h"
#include "interpreter/verify/findings.h"
#include "interpreter/verify/hidden_fault.h"
#include "interpreter/verify/one_device.h"
#include "interpreter/verify/output_tolerances.h"

namespace spmdrun::verification {

struct Judgement {
  Comparison comparison;  // without its name and shape
  Blame fault;            // why it is wrong or inconclusive
  Standard standard = Standard::kEqual;
};

class OutputJudge {
 public:
  // `agreement` may be replaced by that of a closer look between calls.
  OutputJudge(Subject& subject, const std::vector<Side>& got, const Audit& audit, const Agreement& agreement)
      : subject_(subject), got_(got), audit_(audit), agreement_(agreement), tolerances_(subject, agreement) {}

  // Whether the f64 evaluations show nothing against the output.
  bool is_right_in_f64(size_t output);
  Judgement judge(size_t output);

 private:
  // What an output is compared with. Sides are cut as its expectation is, and have no replicas where there is none.
  struct Targets {
    Side expected;
    Side one_device;
    bool is_held_to_one_device = false;
    std::optional<Disagreement> unmet;  // between the f64 evaluation and `data`, `file` or `pieces`
  };
  const Targets& targets_of(size_t output);

  Judgement judge_within_rel_error(size_t output);
  Judgement judge_within_rounding(size_t output);
  Blame fault_of_the_run(size_t output, const Side& want, bool is_otherwise_right);
  Blame fault_in_f64(size_t output, Comparison& comparison);
  Blame fault_of_difference(size_t output, const Disagreement& found, const Side& got, const Side& want,
                            bool is_expectation, Comparison& comparison);
  Blame changed_integer(size_t output, const Side& want);
  Blame missed_expectation(size_t output, Comparison& comparison);
  Blame lack_of_evidence(size_t output, const Side& want, Comparison& comparison);
  Fault lost_precision(size_t output, ErrorCode code, const std::string& message);

  Subject& subject_;
  const std::vector<Side>& got_;
  const Audit& audit_;
  const Agreement& agreement_;
  Tolerances tolerances_;
  Expectations expectations_{subject_};
  std::optional<std::pair<size_t, Targets>> targets_;  // of the latest output
  std::vector<Blame> lost_precision_;
};

}  // namespace spmdrun::verification
