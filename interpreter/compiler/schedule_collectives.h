#pragma once

#include "ops/ir/graph.h"

namespace spmdrun {

// A rank goes on while this many of its exchanges are unfinished. More would overlap more, but each keeps its buffers.
// Asynchronous ones do not count.
constexpr int kMaxInFlight = 2;

// Fills in graph.schedule, which plans need. Each exchange ends as late as it can, at the first of these:
//  - an instruction reads one of its results. A view does not read;
//  - the rank would start an exchange with kMaxInFlight unfinished;
//  - a loop begins in which the rank reads one of its results, or starts any exchange;
//  - the loop's body that it started in, or the program, ends.
// An asynchronous one ends at its op::Wait in place of the second and third.
void schedule_collectives(Graph& graph);

}  // namespace spmdrun
