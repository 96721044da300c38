#pragma once

#include <vector>

#include "interpreter/compiler/traffic.h"
#include "interpreter/perf/accounts.h"
#include "interpreter/runtime/times.h"

namespace spmdrun {

// The rows of steps, tensors and axes, and those of computing if there are `times`. A row's time is that of the
// rank on which it is longest.
std::vector<Account> aggregate(const Graph& graph, const std::vector<TrafficRow>& traffic,
                               const std::vector<RankTimes>& times);

constexpr size_t kMaxCallRows = 200'000;

struct Items {
  std::vector<Account> rows;
  bool is_cut = false;  // later executions have no rows
};

// The rows of iterations and calls. `logs` has one for each rank, or none.
Items itemize(const Graph& graph, const std::vector<TrafficRow>& traffic, const std::vector<RankLog>& logs);

}  // namespace spmdrun
