// Is the program right? Evaluates its ranks in f64 beside one device, which is sharp whatever its types.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interpreter/verify/blame.h"
#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/gradient_ledger.h"
#include "interpreter/verify/hidden_factors.h"
#include "interpreter/verify/lockstep.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

struct Evaluated {
  // These are whole, and the last two have no replicas where the output has no such counterpart.
  Side ranks;
  Side one_device;
  Side equals;
  Side as_expected;  // the ranks' value, cut as the output's expectation is
  Match with_one_device;
  Match with_equals;
  Match among_replicas;  // where only `data` or `file` would tell them apart
  Blame cause;           // the step from which it differs from one device for good
  Blame lasting_gap;     // a step in a loop that plainly differed, and has not been equal since
  Blame unresolved_from;
};

struct Agreement {
  std::vector<Evaluated> outputs;
  std::vector<Diagnostic> false_claims;
  Blame cause_of_false_claim;
  std::vector<Fault> unchecked_claims;
  std::vector<GradientDifference> suspect_gradients;
  std::vector<HiddenFactor> hidden_factors;
  ValueSet always_equal;  // the bound values that were one device's whenever they were compared
  // The results of per_rank `grad`s that were exactly zero in every iteration, by the step that gave them.
  std::vector<std::vector<const Instruction*>> zero_gradients;
};

// A quick look allows only a tight bound, so its differences may be rounding. A close one derives the tolerance from
// noisy copies, and finds causes.
enum class Look : uint8_t { kQuick, kClose };

Agreement compare_with_one_device(Subject& subject, Look look, const GradientScaling& scaling = {});

// For a value whose match is unresolved.
Diagnostic ill_conditioned(const std::string& name, Span span, const std::string& detail);

}  // namespace spmdrun::verification
