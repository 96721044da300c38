// What a graph must send, worked out without running it.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

// All executions of one communication step as written (the same span, direction and kind), over all ranks.
struct TrafficRow {
  Location location;
  CollectiveKind kind = CollectiveKind::kAllReduce;
  AxisSet axes = 0;
  int64_t calls = 0;
  int64_t bytes = 0;
  std::vector<std::pair<std::string, int64_t>> tensors;
  std::vector<int> instructions;
  std::vector<std::vector<int64_t>> operand_bytes;  // for each of those, in one execution
};

// In the order of first execution.
std::vector<TrafficRow> count_traffic(const Graph& graph);

}  // namespace spmdrun
