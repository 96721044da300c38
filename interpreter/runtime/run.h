#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "interpreter/runtime/backend.h"
#include "interpreter/runtime/replay.h"
#include "interpreter/runtime/times.h"
#include "ops/ir/graph.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun {

constexpr int kMaxRunRanks = 4096;

// Where a rank is, and the earliest fault in its values so far.
struct Standing {
  uint64_t position = 0;
  Span step;
  const Diagnostic* fault = nullptr;
};

// A fault that only the values show. The lower position is the earlier, on whichever rank.
class FaultInRun : public Refusal {
 public:
  FaultInRun(Diagnostic diagnostic, uint64_t position) : Refusal(std::move(diagnostic)), position(position) {}

  uint64_t position;
};

struct Job {
  const Graph& graph;
  std::vector<ValueId> outputs;
  // May be called from several threads at once.
  std::function<HostTensor(int input, int rank)> input_piece;
  Deadline deadline = Deadline::max();
  // Timed runs after the first, which then counts as the warm-up.
  int repeat = 0;
  // Called now and then, by one thread at a time, with how much is done, from 0 to 1. It may throw, to end the run.
  std::function<void(double done)> progress;
  LogRequest log;
  // If given, they are called around each of a rank's kernels and posts, on the thread that steps it.
  std::function<void(int rank, int instruction)> open_range;
  std::function<void()> close_range;
  // For a back end with only_rank(). The first is called with the inputs in place, and the second often. Both may
  // throw.
  std::function<void()> before_run;
  std::function<void(const Standing&)> after_turn;
};

// For each region of a graph, as Region::outcomes. It is empty if the graph has all its outcomes already.
using BranchOutcomes = std::vector<std::vector<bool>>;

// As Graph::ragged_bytes, for some ranks.
using RaggedBytes = std::map<int, std::vector<int64_t>>;
inline void add_ragged_bytes(RaggedBytes& totals, const RaggedBytes& more) {
  for (const auto& [instruction, executions] : more) {
    std::vector<int64_t>& own = totals[instruction];
    own.resize(executions.size());
    for (size_t i = 0; i < own.size(); ++i) own[i] += executions[i];
  }
}

// "Each rank" is each that the back end has.
struct RunResult {
  std::vector<Pieces> outputs;
  std::vector<int64_t> peak_bytes;  // what each rank's device was asked for
  std::vector<RankTimes> times;     // one for each rank, from the last run
  std::vector<double> run_seconds;  // of the steps alone: one for each timed run, or for the only run
  std::vector<RankLog> logs;        // one for each rank, from the last run, if the job asked
  BranchOutcomes outcomes;          // from the last run, if the back end has rank 0
  RaggedBytes ragged_bytes;         // from the last run
};

// Throws a Refusal for a fault that only the values show, and a Failure for an error of the machine.
RunResult run_job(const Job& job, Backend& backend);

// The back end, and what the job refers to, must outlive the replay.
std::unique_ptr<Replay> replay_job(const Job& job, Backend& backend, const std::vector<bool>& probed);

}  // namespace spmdrun
