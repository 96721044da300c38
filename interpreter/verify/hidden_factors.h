// Finds the steps that could hide a gradient's scale, such as a clip or a sign, and that get a gradient which is one
// device's times or over the size of a group. It goes by magnitudes alone, so it also sees shards of a gradient that
// nobody has said to be shards.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "interpreter/verify/blame.h"
#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/evaluator.h"

namespace spmdrun::verification {

struct HiddenFactor {
  ValueId operand = kNoValue;
  ValueId result = kNoValue;
  bool is_cancelled = false;  // the step's result no longer has it, as in sign(g) or g / norm
  Fault fault;
};

// Follows one evaluation, and notes the operands' magnitudes the first time that such a step gets more than zeros.
class OperandMagnitudes {
 public:
  explicit OperandMagnitudes(const Graph& graph);

  // After the evaluator has run `instruction`. `differs` says since when a value is not one device's.
  void follow(const plain::Evaluator& evaluator, const Instruction& instruction, const Taint* differs);
  // In order of execution.
  std::vector<HiddenFactor> factors_against(const OperandMagnitudes& one_device) const;

 private:
  struct Sample {
    const Instruction* instruction = nullptr;
    std::vector<int64_t> iterations;
    std::array<double, 2> magnitudes{};
    std::array<Blame, 2> causes;
    size_t time = 0;
  };

  bool can_hide_a_scale(const Instruction& instruction) const;

  const Graph& graph_;
  ValueSet is_from_gradient_;
  std::vector<bool> is_pending_;  // for each instruction
  std::map<std::vector<int64_t>, Sample> samples_;
};

}  // namespace spmdrun::verification
