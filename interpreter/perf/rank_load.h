// What each rank sends and computes, for the bounds `rank_bytes` and `rank_flops` of a budget.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

struct RankLoad {
  int64_t bytes = 0;
  int64_t flops = 0;  // of matrix products; a multiply and an add are two
};

// Data counts for the rank that it comes from, once for each rank that needs it, whatever route a back end takes. An
// all_reduce counts 2 (N - 1) / N of the tensor for every member, and a ragged all-to-all all the rows that a rank has.
std::vector<RankLoad> count_rank_loads(const Graph& graph, const std::vector<ValueId>& outputs);

}  // namespace spmdrun
