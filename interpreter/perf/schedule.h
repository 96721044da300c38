// A plan cut down to what decides its time: how long each step takes, and who waits for whom.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/perf/costs.h"

namespace spmdrun {

struct Task {
  enum Kind : uint8_t { kCompute, kPost, kFinish, kLoopBegin, kLoopEnd, kEnd };

  Kind kind = kCompute;
  int instruction = kNoInstruction;
  int meeting = 0;  // of a post or a finish
  KernelCost cost;
};

// One exchange, among all the lanes that a chain of groups ties together.
struct Gathering {
  int rank_classes = 0;
  double seconds = 0;
};

// The ranks that share a plan, and so are taken to keep pace. All lanes have the same loops, and no exchange is open
// where one begins or ends.
struct RankClass {
  int first_rank = 0;
  int ranks = 0;
  std::vector<Task> tasks;
};

struct Schedule {
  std::vector<RankClass> rank_classes;
  std::vector<Gathering> meetings;
};

Schedule make_schedule(const Graph& graph, const Plan& plan, const Hardware& hardware);

}  // namespace spmdrun
