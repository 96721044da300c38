#pragma once

#include <vector>

#include "interpreter/perf/timeline.h"
#include "interpreter/runtime/times.h"
#include "ops/ir/graph.h"

namespace spmdrun {

// `logs` has one for each rank.
Timeline make_timeline(const Graph& graph, const std::vector<RankLog>& logs);

}  // namespace spmdrun
