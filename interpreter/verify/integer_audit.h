// Integers must be equal, except at a near-tie. To find those that differ for another reason, this evaluates the ranks
// in f64 beside the replay. Wherever floats are compared, sorted or rounded to whole numbers, it inspects the two
// outcomes and then adopts the run's, so that one near-tie does not make everything after it differ.
#pragma once

#include <vector>

#include "interpreter/verify/context.h"
#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/evaluator.h"

namespace spmdrun::verification {

// Whether a float can decide an integer that matters: it is cast to one, holds one in 16 bits, or leads to an output.
bool rounding_can_change_integers(const CheckedProgram& program);

class IntegerAudit {
 public:
  // `run` is an evaluator that has the run's values.
  IntegerAudit(Context& context, const eval::Evaluator& run);

  const FaultPtr& changed(ValueId value) const { return changed_.of(value); }
  const FaultPtr& too_coarse(ValueId value) const { return too_coarse_.of(value); }

  // Takes the step that `run` has just taken.
  void step();

 private:
  std::vector<PerRankTensor> adopt(int at, const Operands& operands);
  void find_changed(const Instruction& instruction, const Operands& operands, const PerRankTensor& exact);
  void find_too_coarse(const Instruction& instruction, const PerRankTensor& exact);

  Context& context_;
  const Graph& graph_ = context_.graph();
  const eval::Evaluator& run_;
  eval::Evaluator exact_;
  FaultTracker changed_{graph_};
  FaultTracker too_coarse_{graph_};
};

}  // namespace spmdrun::verification
