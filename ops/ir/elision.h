// Spelt-out attention leaves its scores and weights in the graph, for `--watch` and the search for a cause. They are
// quadratic in the sequence, so nothing computes them unless it is asked for them.
#pragma once

#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

// Sets Value::is_elided on the replaced values, and on what only they are made from, unless `kept` or another step
// needs them. A binding's probe does not. A loop may carry such a value: then its operands and results are elided too.
void elide_replaced_values(Graph& graph, const std::vector<ValueId>& kept);

// For each value, whether it is elided and none of `wanted` needs it.
std::vector<bool> skipped_values(const Graph& graph, const std::vector<ValueId>& wanted = {});

// Whether the instruction only computes a skipped value, or probes one. A For or a Yield is never skipped.
bool is_skipped(const Instruction& instruction, const std::vector<bool>& skipped);

}  // namespace spmdrun
