// Evaluates one instruction on all ranks, by its primitive's rule.
#pragma once

#include <vector>

#include "ops/primitives/evaluation.h"

namespace spmdrun::plain {

// The results of any instruction but a Probe or a loop's. An Input has the input as its operand. Floats are never
// rounded, and integers wrap. Throws a Refusal for an index out of range and for a division of integers by zero.
std::vector<PerRankTensor> compute(const Graph& graph, const Instruction& instruction, const Operands& operands);

}  // namespace spmdrun::plain
