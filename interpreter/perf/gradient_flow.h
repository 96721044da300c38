#pragma once

#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

// Whether each value is computed from one of the gradients of the instructions [first_instruction, end). A loop may
// carry a gradient back to an earlier step.
std::vector<bool> values_from_gradients(const Graph& graph, int first_instruction, int end);

}  // namespace spmdrun
