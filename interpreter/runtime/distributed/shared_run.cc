#include "interpreter/runtime/distributed/shared_run.h"

#include <algorithm>
#include <cereal/types/map.hpp>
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
SPMDRUN_SERIALIZE(RunResult, outputs, peak_bytes, times, run_seconds, logs, outcomes, ragged_bytes)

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

// After each turn the rank publishes where it is, and stops if another process has.
Job with_progress(ProcessGroup& group, Job job) {
  job.after_turn = [&group, give_up = Deadline::max()](const Standing& standing) mutable {
    group.publish(standing.position, standing.step);
    group.check();
    if (standing.fault == nullptr) return;
    give_up = std::min(give_up, deadline_after(kMaxRunAfterFault));
    if (Deadline::clock::now() > give_up) throw Refusal(*standing.fault);
  };
  return job;
}

// Each of `more` holds the next rank's piece.
void append_pieces(std::vector<Pieces>& values, std::vector<Pieces>& more) {
  for (size_t i = 0; i < values.size(); ++i) values[i].push_back(std::move(more.at(i).at(0)));
}

void append_rank(RunResult& all, RunResult& next) {
  append_pieces(all.outputs, next.outputs);
  add_ragged_bytes(all.ragged_bytes, next.ragged_bytes);
  all.peak_bytes.insert(all.peak_bytes.end(), next.peak_bytes.begin(), next.peak_bytes.end());
  std::move(next.logs.begin(), next.logs.end(), std::back_inserter(all.logs));
  std::move(next.times.begin(), next.times.end(), std::back_inserter(all.times));
  for (size_t i = 0; i < next.run_seconds.size(); ++i) {
    all.run_seconds.at(i) = std::max(all.run_seconds.at(i), next.run_seconds[i]);
  }
}

// A barrier, at which rank 0 puts the ranks' results together, or refuses the earliest fault.
RunResult gather_outcomes(ProcessGroup& group, RankOutcome own) {
  std::vector<std::string> given = group.gather(group.is_leader() ? "" : encode(std::exchange(own, {})));
  for (size_t rank = 1; rank < given.size(); ++rank) {
    auto outcome = decode<RankOutcome>(std::move(given[rank]));
    if (outcome.fault && (!own.fault || outcome.fault->first < own.fault->first)) own.fault = std::move(outcome.fault);
    if (!own.fault) append_rank(own.result, outcome.result);
  }
  if (own.fault) throw Refusal(own.fault->second);
  group.broadcast("");
  return std::move(own.result);
}

// From rank 0: the instructions to probe in a new replay, or nothing for the next batch of the current one.
using Request = std::optional<std::vector<bool>>;

void send_request(ProcessGroup& group, const Request& request, Deadline deadline) {
  group.begin_phase(kVerifying, deadline);
  group.broadcast(encode(request));
}

// One rank's part in a replay. It runs ahead of the verifier, a batch of probes at a time, to spare round trips.
class BatchedReplay : public Replay {
 public:
  BatchedReplay(ProcessGroup& group, Job job, Backend& backend, const std::vector<bool>& probed)
      : group_(group),
        backend_(backend),
        job_(with_progress(group, std::move(job))),
        execution_(job_, backend, probed) {
    execution_.restart();
    run_batch();
  }

  // Only on rank 0.
  std::vector<Pieces> next(int instruction) override {
    if (taken_ == batch_.size()) {
      send_request(group_, std::nullopt, job_.deadline);
      run_batch();
    }
    if (taken_ == batch_.size() || batch_[taken_].first != instruction) {
      throw std::logic_error("a replay is not where its caller expects");
    }
    return std::move(batch_[taken_++].second);
  }

  // It ends at the same probe on every rank, with no exchange in flight, so the replay can be dropped there.
  void run_batch() {
    batch_.clear();
    taken_ = 0;
    for (double elements = 0; elements < kMaxElementsPerBatch && batch_.size() < kMaxProbesPerBatch;) {
      const int instruction = execution_.run_to_probe();
      if (instruction == kNoInstruction) break;
      batch_.emplace_back(instruction, execution_.read_probe());
      elements += elements_probed_at(job_.graph.instructions[instruction]);
    }
    poll_until(Deadline::max(), [&] {
      group_.check();
      return backend_.poll_exchanges();
    });
    group_.publish(0, {});

    std::vector<std::string> given = group_.gather(group_.is_leader() ? "" : encode(std::exchange(batch_, {})));
    for (size_t rank = 1; rank < given.size(); ++rank) {
      auto more = decode<Batch>(std::move(given[rank]));
      for (size_t probe = 0; probe < batch_.size(); ++probe) append_pieces(batch_[probe].second, more.at(probe).second);
    }
    // Rank 0 keeps the time between batches, and its heartbeats show that it is still there.
    group_.begin_phase(kVerifying, Deadline::max());
  }

 private:
  // Each probe's instruction and values.
  using Batch = std::vector<std::pair<int, std::vector<Pieces>>>;

  double elements_probed_at(const Instruction& instruction) const {
    double elements = 0;
    for (const ValueId value : instruction.results.empty() ? instruction.operands : instruction.results) {
      elements += static_cast<double>(element_count(job_.graph.layout(value).whole_shape()));
    }
    return elements * job_.graph.mesh.ranks();
  }

  ProcessGroup& group_;
  Backend& backend_;
  Job job_;
  Execution execution_;
  Batch batch_;
  size_t taken_ = 0;
};

}  // namespace

RunResult run_distributed(ProcessGroup& group, Job job, Backend& backend) {
  group.begin_phase("during the run", job.deadline);
  double start = 0;
  job.before_run = [&] {
    // A second barrier aligns the clocks, because ranks that slept in the first wake late.
    gather_outcomes(group, {});
    gather_outcomes(group, {});
    Device& device = backend.device(group.rank());
    device.stamp(0);
    device.synchronize(job.deadline);
    start = device.stamped_seconds(0);
  };
  RankOutcome outcome;
  try {
    outcome.result = run_job(with_progress(group, job), backend);
  } catch (const FaultInRun& fault) {
    outcome.fault = {fault.position, fault.diagnostics.front()};
  }
  // Each device has a clock of its own, so times count from the barrier.
  for (RankLog& log : outcome.result.logs) {
    for (StepEvent& event : log.events) event.begin -= start;
  }
  group.publish(0, {});
  RunResult result = gather_outcomes(group, std::move(outcome));
  group.begin_phase(kVerifying, Deadline::max());
  return result;
}

std::unique_ptr<Replay> lead_replay(ProcessGroup& group, Job job, Backend& backend, const std::vector<bool>& probed) {
  send_request(group, probed, job.deadline);
  return std::make_unique<BatchedReplay>(group, std::move(job), backend, probed);
}

void serve_replays(ProcessGroup& group, const Job& job, Backend& backend) {
  std::optional<BatchedReplay> replay;
  while (true) {
    const auto request = decode<Request>(group.broadcast(""));
    group.begin_phase(kVerifying, job.deadline);
    if (request) {
      replay.emplace(group, job, backend, *request);
    } else {
      replay.value().run_batch();
    }
  }
}

}  // namespace distributed
}  // namespace spmdrun
