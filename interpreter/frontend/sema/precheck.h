#pragma once

#include "ops/ir/graph.h"

namespace spmdrun {

// Works through the numbers that depend on loops, for the first and last rank and a bounded number of steps, and
// refuses a division by zero or an index out of range before the run. The run checks the rest.
// It also gives each branch the outcomes that numbers decide.
void precheck_numbers(Graph& graph);

}  // namespace spmdrun
