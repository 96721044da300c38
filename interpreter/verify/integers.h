// Integers must be equal, except at a near-tie. This finds the steps at which a run's integers differ for another
// reason.
#pragma once

#include <vector>

#include "interpreter/verify/context.h"
#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {

// Whether a float can decide an integer that matters: it is cast to one, holds one in 16 bits, or leads to an output.
bool rounding_can_change_integers(const CheckedProgram& program);

// Evaluates the ranks in f64 beside the replay. Wherever floats are compared, sorted or rounded to whole numbers, it
// inspects the two outcomes and then adopts the run's, so that one near-tie does not make everything after it differ.
class IntegerAudit {
 public:
  // `run` is an evaluator that has the run's values.
  IntegerAudit(Context& context, const plain::Evaluator& run);

  // Takes the step that `run` has just taken.
  void step();

  // A whole number was held in a float, rounding changed it, and that changed the outcome of a later step.
  const FaultPtr& changed(ValueId value) const { return changed_.of(value); }
  // A real number was rounded to a whole one, and its type's own rounding moved the outcome by more than 1.
  const FaultPtr& too_coarse(ValueId value) const { return too_coarse_.of(value); }

 private:
  std::vector<plain::PerRankTensor> adopt(int at, const plain::Operands& operands);
  void find_changed(const Instruction& instruction, const plain::Operands& operands, const plain::PerRankTensor& exact);
  void find_too_coarse(const Instruction& instruction, const plain::PerRankTensor& exact);

  Context& context_;
  const Graph& graph_;
  const plain::Evaluator& run_;
  plain::Evaluator exact_;
  FaultTracker changed_{graph_};
  FaultTracker too_coarse_{graph_};
};

}  // namespace spmdrun::verification
