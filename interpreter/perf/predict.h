#pragma once

#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/perf/hardware.h"
#include "interpreter/perf/prediction.h"
#include "interpreter/runtime/times.h"

namespace spmdrun {

struct Forecast {
  Prediction prediction;
  std::vector<RankTimes> times;  // one for each class of ranks
};

// Plays the plan that a run would execute, with a clock in place of each rank.
Forecast predict(const Graph& graph, const Plan& plan, const Hardware& hardware);

}  // namespace spmdrun
