#pragma once

#include <string>

#include "ops/ir/graph.h"
#include "support/source.h"

namespace spmdrun {

// One line for each instruction: its source line, its results, what it does, their type, and its scope. Once
// collectives are scheduled, each is a `start`, and a `done` line names an exchange's first result where ranks wait.
std::string print_graph(const Graph& graph, const Sources& sources);

}  // namespace spmdrun
