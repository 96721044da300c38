#pragma once

#include <string>

#include "ops/ir/graph.h"
#include "support/source.h"

namespace spmdrun {

// One line for each instruction: its results, what it does, their type, and the source line that it came from.
std::string print_graph(const Graph& graph, const Sources& sources);

}  // namespace spmdrun
