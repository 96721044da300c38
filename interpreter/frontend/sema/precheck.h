#pragma once

#include "ops/ir/graph.h"

namespace spmdrun {

// Works through the numbers that depend on loops, for the first and last rank and a bounded number of steps, and
// refuses a division by zero or an index out of range before the run. The run checks the rest.
void precheck_numbers(const Graph& graph);

}  // namespace spmdrun
