#include "interpreter/runtime/distributed/shared_run.h"

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <utility>

#include "interpreter/runtime/distributed/serialization.h"
#include "interpreter/runtime/execution.h"

namespace spmdrun {

// cereal would write a vector of std::byte one element at a time.
void serialize(auto& archive, HostTensor& tensor) {
  auto& [dtype, shape, bytes] = tensor;
  cereal::size_type size = bytes.size();
  archive(dtype, shape, cereal::make_size_tag(size));
  bytes.resize(size);
  archive(cereal::binary_data(bytes.data(), size));
}
SPMDRUN_SERIALIZE(LoggedStep, kind, instruction, exchange, readers)
SPMDRUN_SERIALIZE(RankLog, steps, events, is_cut)
SPMDRUN_SERIALIZE(RunResult, outputs, peak_bytes, times, run_seconds, logs)

namespace distributed {
namespace {

// What a rank sends to rank 0 at a barrier. It is empty unless the rank has finished, or stopped at a fault.
struct RankOutcome {
  std::optional<std::pair<uint64_t, Diagnostic>> fault;  // with its position
  RunResult result;
};
SPMDRUN_SERIALIZE(RankOutcome, fault, result)

// A rank with a bad index or divisor goes on, since the others need its exchanges to reach their own, perhaps earlier,
// faults. In a long run it goes on only for this long.
constexpr Seconds kMaxRunAfterFault(2);

constexpr const char* kVerifying = "during verification";
constexpr size_t kMaxProbesPerBatch = 4096;
constexpr double kMaxElementsPerBatch = 1 << 22;

void report_progress(ProcessGroup& group, Job& job) {
  job.after_turn = [&group, give_up = Deadline::max()](const Standing& standing) mutable {
    group.publish(standing.position, standing.step);
    group.check();
    if (standing.fault == nullptr) return;
    give_up = std::min(give_up, deadline_after(kMaxRunAfterFault));
    if (Deadline::clock::now() > give_up) throw Refusal(*standing.fault);
  };
}

// Each of `more` holds the next rank's piece.
void append_pieces(std::vector<Pieces>& values, std::vector<Pieces>& more) {
  for (size_t i = 0; i < values.size(); ++i) values[i].push_back(std::move(more.at(i).at(0)));
}

void append_rank(RunResult& all, RunResult& next) {
  append_pieces(all.outputs, next.outputs);
  all.peak_bytes.insert(all.peak_bytes.end(), next.peak_bytes.begin(), next.peak_bytes.end());
  std::move(next.logs.begin(), next.logs.end(), std::back_inserter(all.logs));
  std::move(next.times.begin(), next.times.end(), std::back_inserter(all.times));
  for (size_t i = 0; i < next.run_seconds.size(); ++i) {
    all.run_seconds.at(i) = std::max(all.run_seconds.at(i), next.run_seconds[i]);
  }
}

// A barrier, at which rank 0 puts the ranks' results together, or refuses the earliest fault.
RunResult gather_outcomes(ProcessGroup& group, RankOutcome own) {
  std::vector<std::string> given = group.gather(group.leads() ? "" : encode(std::exchange(own, {})));
  for (size_t rank = 1; rank < given.size(); ++rank) {
    auto outcome = decode<RankOutcome>(std::exchange(given[rank], {}));
    if (outcome.fault && (!own.fault || outcome.fault->first < own.fault->first)) own.fault = std::move(outcome.fault);
    if (!own.fault) append_rank(own.result, outcome.result);
  }
  if (own.fault) throw Refusal(own.fault->second);
  group.broadcast("");
  return std::move(own.result);
}

double device_time(Device& device, Deadline deadline) {
  device.stamp(0);
  device.synchronize(deadline);
  return device.stamped_seconds(0);
}

// One rank's part in a replay. It runs ahead of the verifier, a batch of probes at a time, to spare round trips.
class BatchedReplay {
 public:
  using Batch = std::vector<std::vector<Pieces>>;

  BatchedReplay(ProcessGroup& group, const Job& job, Backend& backend, const std::vector<bool>& probed)
      : group_(group), backend_(backend), graph_(job.graph), execution_(job, backend, probed) {
    execution_.restart();
  }

  // It ends at the same probe on every rank, with no exchange in flight, so the replay can be dropped there.
  Batch run(std::deque<int>& instructions) {
    Batch batch;
    for (double elements = 0; elements < kMaxElementsPerBatch && batch.size() < kMaxProbesPerBatch;) {
      const int instruction = execution_.run_to_probe();
      if (instruction == kNoInstruction) break;
      instructions.push_back(instruction);
      batch.push_back(execution_.read_probe());
      execution_.leave_probe();
      elements += elements_probed_at(graph_.instructions[instruction]);
    }
    poll_until(Deadline::max(), [&] {
      group_.check();
      return backend_.poll_exchanges();
    });
    group_.publish(0, {});
    return batch;
  }

 private:
  double elements_probed_at(const Instruction& instruction) const {
    double elements = 0;
    for (const ValueId value : instruction.results.empty() ? instruction.operands : instruction.results) {
      elements += static_cast<double>(element_count(graph_.layout(value).whole_shape()));
    }
    return elements * graph_.mesh.ranks();
  }

  ProcessGroup& group_;
  Backend& backend_;
  const Graph& graph_;
  Execution execution_;
};

// From rank 0: the instructions to probe in a new replay, or nothing for the next batch of the current one.
using Request = std::optional<std::vector<bool>>;

class LeaderReplay : public Replay {
 public:
  LeaderReplay(ProcessGroup& group, Job job, Backend& backend, const std::vector<bool>& probed)
      : group_(group), job_(std::move(job)) {
    report_progress(group, job_);
    ask(probed);
    own_.emplace(group, job_, backend, probed);
    collect();
  }

  std::vector<Pieces> next(int instruction) override {
    if (instructions_.empty()) {
      ask(std::nullopt);
      collect();
    }
    if (instructions_.empty() || instructions_.front() != instruction) {
      throw std::logic_error("a replay is not where its caller expects");
    }
    std::vector<Pieces> values = std::move(batch_[batch_.size() - instructions_.size()]);
    instructions_.pop_front();
    return values;
  }

 private:
  void ask(const Request& request) {
    group_.begin(kVerifying, job_.deadline);
    group_.broadcast(encode(request));
  }

  void collect() {
    batch_ = own_->run(instructions_);
    std::vector<std::string> given = group_.gather("");
    for (size_t rank = 1; rank < given.size(); ++rank) {
      auto more = decode<BatchedReplay::Batch>(std::exchange(given[rank], {}));
      for (size_t probe = 0; probe < batch_.size(); ++probe) append_pieces(batch_[probe], more.at(probe));
    }
    group_.begin(kVerifying, Deadline::max());
  }

  ProcessGroup& group_;
  Job job_;
  std::optional<BatchedReplay> own_;
  BatchedReplay::Batch batch_;
  std::deque<int> instructions_;  // of the batch's probes that are still to be taken
};

}  // namespace

RunResult run_together(ProcessGroup& group, Job job, Backend& backend) {
  group.begin("during the run", job.deadline);
  report_progress(group, job);
  double start = 0;
  job.before_run = [&] {
    // A second barrier aligns the clocks, because ranks that slept in the first wake late.
    gather_outcomes(group, {});
    gather_outcomes(group, {});
    start = device_time(backend.device(group.rank()), job.deadline);
  };
  RankOutcome outcome;
  try {
    outcome.result = run_job(job, backend);
  } catch (const FaultInRun& fault) {
    outcome.fault = {fault.position, fault.diagnostics.front()};
  }
  // Each device has a clock of its own, so times count from the barrier.
  for (RankLog& log : outcome.result.logs) {
    for (StepEvent& event : log.events) event.begin -= start;
  }
  group.publish(0, {});
  RunResult result = gather_outcomes(group, std::move(outcome));
  group.begin(kVerifying, Deadline::max());
  return result;
}

std::unique_ptr<Replay> lead_replay(ProcessGroup& group, Job job, Backend& backend, const std::vector<bool>& probed) {
  return std::make_unique<LeaderReplay>(group, std::move(job), backend, probed);
}

void serve_replays(ProcessGroup& group, Job job, Backend& backend) {
  report_progress(group, job);
  std::optional<BatchedReplay> own;
  while (true) {
    // Rank 0 keeps the time between batches, and its heartbeats show that it is still there.
    group.begin(kVerifying, Deadline::max());
    const auto request = decode<Request>(group.broadcast(""));
    group.begin(kVerifying, job.deadline);
    if (request) own.emplace(group, job, backend, *request);
    std::deque<int> instructions;
    group.gather(encode(own.value().run(instructions)));
  }
}

}  // namespace distributed
}  // namespace spmdrun
