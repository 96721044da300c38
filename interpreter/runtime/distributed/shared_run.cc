#include "interpreter/runtime/distributed/shared_run.h"

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <utility>

#include "interpreter/runtime/distributed/wire.h"
#include "interpreter/runtime/execution.h"

namespace spmdrun {
namespace cluster {
namespace {

// What a rank tells rank 0 before each run, and after the last.
struct Word {
  std::optional<std::pair<uint64_t, Diagnostic>> fault;  // with its position
  RunResult result;
};

}  // namespace
}  // namespace cluster

template <>
struct wire::Members<HostTensor> {
  static auto of(auto& tensor) { return std::tie(tensor.dtype, tensor.shape, tensor.bytes); }
};
template <>
struct wire::Members<LoggedStep> {
  static auto of(auto& step) { return std::tie(step.kind, step.instruction, step.exchange, step.readers); }
};
template <>
struct wire::Members<RankLog> {
  static auto of(auto& log) { return std::tie(log.steps, log.events, log.is_cut); }
};
template <>
struct wire::Members<RunResult> {
  static auto of(auto& it) { return std::tie(it.outputs, it.peak_bytes, it.times, it.run_seconds, it.logs); }
};
template <>
struct wire::Members<cluster::Word> {
  static auto of(auto& word) { return std::tie(word.fault, word.result); }
};

namespace cluster {
namespace {

// A rank with a bad index or divisor goes on, since the others need its exchanges to reach their own, perhaps earlier,
// faults. In a long run it goes on only for this long.
constexpr Seconds kAfterAFault(2);

constexpr const char* kVerifying = "during verification";
constexpr size_t kMaxProbesOfAStretch = 4096;
constexpr double kMaxElementsOfAStretch = 1 << 22;

void keep_in_touch(ProcessGroup& group, Job& job) {
  job.after_turn = [&group, give_up = Clock::time_point::max()](const Standing& standing) mutable {
    group.publish(standing.position, standing.step);
    group.check();
    if (standing.fault == nullptr) return;
    give_up = std::min(give_up, after(kAfterAFault));
    if (Clock::now() > give_up) throw Refusal(*standing.fault);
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

// Returns once every rank has given its word. Rank 0 puts their results together, or refuses the earliest fault.
RunResult meet(ProcessGroup& group, Word own) {
  std::vector<std::string> given = group.gather(group.leads() ? "" : wire::encode(std::exchange(own, {})));
  for (size_t rank = 1; rank < given.size(); ++rank) {
    auto word = wire::decode<Word>(std::exchange(given[rank], {}));
    if (word.fault && (!own.fault || word.fault->first < own.fault->first)) own.fault = std::move(word.fault);
    if (!own.fault) append_rank(own.result, word.result);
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

// One rank's part in a replay. It runs ahead of the verifier, a stretch of probes at a time, to spare round trips.
class Stretches {
 public:
  using Stretch = std::vector<std::vector<Pieces>>;

  Stretches(ProcessGroup& group, const Job& job, Backend& backend, const std::vector<bool>& probed)
      : group_(group), backend_(backend), graph_(job.graph), execution_(job, backend, probed) {
    execution_.restart();
  }

  // It ends at the same probe on every rank, with no exchange in flight, so the replay can be dropped there.
  Stretch run(std::deque<int>& instructions) {
    Stretch stretch;
    for (double elements = 0; elements < kMaxElementsOfAStretch && stretch.size() < kMaxProbesOfAStretch;) {
      const int instruction = execution_.run_to_probe();
      if (instruction == kNoInstruction) break;
      instructions.push_back(instruction);
      stretch.push_back(execution_.read_probe());
      execution_.leave_probe();
      elements += elements_probed_at(graph_.instructions[instruction]);
    }
    wait_until(Clock::time_point::max(), [&] {
      group_.check();
      return backend_.poll_exchanges();
    });
    group_.publish();
    return stretch;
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

// Rank 0 asks for a new replay by what it probes, and for the next stretch by nothing.
using Request = std::optional<std::vector<char>>;

class LedReplay : public Replay {
 public:
  LedReplay(ProcessGroup& group, Job job, Backend& backend, const std::vector<bool>& probed)
      : group_(group), job_(std::move(job)) {
    keep_in_touch(group, job_);
    ask(std::vector<char>(probed.begin(), probed.end()));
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
    std::vector<Pieces> values = std::move(stretch_[stretch_.size() - instructions_.size()]);
    instructions_.pop_front();
    return values;
  }

 private:
  void ask(const Request& request) {
    group_.begin(kVerifying, job_.deadline);
    group_.broadcast(wire::encode(request));
  }

  void collect() {
    stretch_ = own_->run(instructions_);
    std::vector<std::string> given = group_.gather("");
    for (size_t rank = 1; rank < given.size(); ++rank) {
      auto more = wire::decode<Stretches::Stretch>(std::exchange(given[rank], {}));
      for (size_t probe = 0; probe < stretch_.size(); ++probe) append_pieces(stretch_[probe], more.at(probe));
    }
    group_.begin(kVerifying, Clock::time_point::max());
  }

  ProcessGroup& group_;
  Job job_;
  std::optional<Stretches> own_;
  Stretches::Stretch stretch_;
  std::deque<int> instructions_;  // of the stretch's probes that are still to be taken
};

}  // namespace

RunResult run_together(ProcessGroup& group, Job job, Backend& backend) {
  group.begin("during the run", job.deadline);
  keep_in_touch(group, job);
  double start = 0;
  job.before_run = [&] {
    // Those that waited long at the first meeting are slow to wake from it.
    meet(group, {});
    meet(group, {});
    start = device_time(backend.device(group.rank()), job.deadline);
  };
  Word word;
  try {
    word.result = run_job(job, backend);
  } catch (const FaultInRun& fault) {
    word.fault = {fault.position, fault.diagnostics.front()};
  }
  // Each device has a clock of its own, and the start is what they have in common.
  for (RankLog& log : word.result.logs) {
    for (StepEvent& event : log.events) event.begin -= start;
  }
  group.publish();
  RunResult result = meet(group, std::move(word));
  group.begin(kVerifying, Clock::time_point::max());
  return result;
}

std::unique_ptr<Replay> lead_replay(ProcessGroup& group, Job job, Backend& backend, const std::vector<bool>& probed) {
  return std::make_unique<LedReplay>(group, std::move(job), backend, probed);
}

void serve_replays(ProcessGroup& group, Job job, Backend& backend) {
  keep_in_touch(group, job);
  std::optional<Stretches> own;
  while (true) {
    // Rank 0 keeps the time between stretches, and its heartbeats show that it is still there.
    group.begin(kVerifying, Clock::time_point::max());
    const auto request = wire::decode<Request>(group.broadcast(""));
    group.begin(kVerifying, job.deadline);
    if (request) own.emplace(group, job, backend, std::vector<bool>(request->begin(), request->end()));
    std::deque<int> instructions;
    group.gather(wire::encode(own.value().run(instructions)));
  }
}

}  // namespace cluster
}  // namespace spmdrun
