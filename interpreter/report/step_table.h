// From the IR back to the steps that the user wrote.
#pragma once

#include <vector>

#include "interpreter/report/report.h"
#include "ops/ir/graph.h"
#include "ops/ir/input.h"

namespace spmdrun {

// The inputs, then the steps in the order of their first execution, with a function's steps after its first caller.
std::vector<StepRow> tabulate_steps(const Graph& graph, const std::vector<InputSource>& inputs,
                                    const std::vector<TrafficRow>& traffic);

}  // namespace spmdrun
