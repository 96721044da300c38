// Rounding can send the run into a branch that exact arithmetic does not take, and then no evaluation in f64 would
// check the steps that ran. These evaluations can instead be made to follow the run.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/verify/context.h"
#include "support/diagnostic.h"

namespace spmdrun::verification {

// Whether the instruction gives the outcome of a condition that a tensor decides.
inline bool decides_branch(const eval::Evaluator& evaluator, const Instruction& instruction) {
  return std::holds_alternative<op::Item>(instruction.op) && !evaluator.skips(instruction);
}

struct RoundedConditions {
  Context::Outcomes outcomes;  // the run's, wherever f64 gives the other one
  Span first;
  std::vector<int64_t> iterations;  // of the first
};

// Evaluates the ranks along the run's path. `in_the_run` has the outcome of each such instruction, in order.
RoundedConditions find_rounded_conditions(Context& context, const std::vector<bool>& in_the_run);

}  // namespace spmdrun::verification
