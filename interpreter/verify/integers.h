// Integers have to be equal, except at a near-tie. This finds the steps at which a run's differ for another reason.
#pragma once

#include <vector>

#include "interpreter/verify/blame.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

// Whether a float can decide an integer that matters: it is cast to one, holds one in 16 bits, or leads to an output.
bool rounding_can_change_integers(const CheckedProgram& program);

// Evaluates the ranks in f64 beside the run. Wherever floats are compared, sorted or rounded to whole numbers, it
// looks at the two outcomes and goes on from the run's, so that one near-tie does not make all that follows differ.
class IntegerAudit {
 public:
  // `run` is an evaluator that has the run's values.
  IntegerAudit(Subject& subject, const plain::Evaluator& run);

  // Takes the step that `run` has just taken.
  void step();

  // A whole number was held in a float, rounding changed it, and that changed the outcome of a later step.
  const Blame& changed(ValueId value) const { return changed_.of(value); }
  // A real number was rounded to a whole one, and its type's own rounding moved the outcome by more than 1.
  const Blame& too_coarse(ValueId value) const { return too_coarse_.of(value); }

 private:
  std::vector<plain::PerRankTensor> adopt(int at, const plain::Operands& operands);
  void inspect(const Instruction& instruction, const plain::Operands& operands, const plain::PerRankTensor& exact);

  Subject& subject_;
  const Graph& graph_;
  const plain::Evaluator& run_;
  plain::Evaluator exact_;
  Taint changed_{graph_};
  Taint too_coarse_{graph_};
};

}  // namespace spmdrun::verification
