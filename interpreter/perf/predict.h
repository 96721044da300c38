#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/perf/hardware.h"
#include "interpreter/runtime/times.h"

namespace spmdrun {

// What one run of the steps should cost on some hardware.
struct Prediction {
  std::string hardware;
  std::string hardware_description;
  double seconds = 0;

  // Of the busiest rank. The three add up to `seconds`.
  int rank = 0;
  double compute_seconds = 0;
  double communication_seconds = 0;  // that no computing hides
  double idle_seconds = 0;           // waiting for other ranks to arrive or to end: a pipeline's bubble

  // Over all ranks.
  double product_operations = 0;  // a multiply and an add are two
  double other_operations = 0;    // elements that the other kernels go over

  double memory_bytes = 0;  // that a rank may use

  std::string_view bound() const { return communication_seconds > compute_seconds ? "communication" : "compute"; }
};

struct Forecast {
  Prediction prediction;
  std::vector<RankTimes> times;  // one for each class of ranks
};

// Simulates the plan that a run would execute, with the cost model's durations.
Forecast predict(const Graph& graph, const Plan& plan, const Hardware& hardware);

}  // namespace spmdrun
