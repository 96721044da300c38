// A discrete-event simulator of who waits for whom. Its durations come from the cost model for a prediction, and from
// measurements for the page's timeline.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/perf/costs.h"
#include "interpreter/runtime/times.h"

namespace spmdrun {

struct Task {
  enum Kind : uint8_t { kCompute, kPost, kFinish, kRegionBegin, kRegionEnd, kEnd };

  Kind kind = kCompute;
  int instruction = kNoInstruction;
  // The range of Stream::rendezvous that a post arrives at. A finish waits for the one at `begin`.
  int begin = 0;
  int end = 0;
  KernelCost cost;
};

// Data starts to move once all the posts have arrived.
struct Rendezvous {
  int posts = 0;
  double seconds = 0;  // that the data takes to move
  int receiver = -1;   // the one stream that waits for it, or -1 if all that post do
};

// The tasks of a rank, or of ranks that keep pace, in order and ending with kEnd. All streams have the same loops and
// branches.
struct Stream {
  std::vector<Task> tasks;
  std::vector<int> rendezvous;  // indices into Schedule::rendezvous

  // Results. Times are summed over all executions.
  std::vector<InstructionTime> times;  // of each task
  double clock = 0;
  KernelCost compute;
  double communication_seconds = 0;  // that no computing hides
};

struct Schedule {
  std::vector<Stream> streams;
  std::vector<Rendezvous> rendezvous;
  bool overlap = false;  // whether a stream computes while its data moves
};

// Fills in the streams' results. `graph` says how often each region runs.
void simulate(const Graph& graph, Schedule& schedule);

}  // namespace spmdrun
