#pragma once

#include <cstdint>
#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

// The bytes that each rank needs to run `graph` and keep `outputs`. A run allocates exactly this.
std::vector<int64_t> planned_peak_bytes(const Graph& graph, const std::vector<ValueId>& outputs);

}  // namespace spmdrun
