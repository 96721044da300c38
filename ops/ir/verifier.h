#pragma once

#include "ops/ir/graph.h"

namespace spmdrun {

// Checks the invariants that every pass may rely on, and must keep. The first that is broken is thrown as the Failure
// `internal-error`. The tests call this after each pass.
void verify_graph(const Graph& graph);

}  // namespace spmdrun
