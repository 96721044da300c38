#include "interpreter/perf/simulator.h"

#include <algorithm>
#include <stdexcept>

namespace spmdrun {
namespace {

// Once a pipeline has filled, each iteration takes as long as the one before, so a long loop is extrapolated.
constexpr int64_t kIterationsSimulated = 64;
constexpr int64_t kMaxTasksSimulated = 20'000'000;

// In all these functions, `weight` is how many executions the present one stands for.
class Simulator {
 public:
  Simulator(const Graph& graph, Schedule& schedule) : graph_(graph), schedule_(schedule) {}

  // To the end of the present region, or of the program.
  void run_body(double weight) {
    for (run_to_boundary(weight); task(0).kind == Task::kRegionBegin; run_to_boundary(weight)) {
      const Region& body = graph_.body(graph_.instructions[task(0).instruction]);
      body.is_branch ? run_branch(body, weight) : run_loop(graph_.loop(body).count, weight);
    }
  }

 private:
  struct Pending {
    std::vector<int> arrived;  // streams
    int finished = 0;
    double start = 0;
  };

  const Task& task(int stream) const { return streams_[stream].tasks[next_[stream]]; }

  // Each time that a branch is reached, it takes the share of its time that is the share of those times when it runs.
  void run_branch(const Region& body, double weight) {
    const double share = static_cast<double>(body.executions) /
                         static_cast<double>(std::max<int64_t>(1, graph_.regions[body.parent].executions));
    std::vector<double> before;
    for (const Stream& stream : streams_) before.push_back(stream.clock);
    const std::vector<double> links_before = link_free_;
    for (size_t& next : next_) ++next;
    run_body(weight * share);
    for (size_t i = 0; i < streams_.size(); ++i) {
      streams_[i].clock = before[i] + (streams_[i].clock - before[i]) * share;
      link_free_[i] = std::max(links_before[i], std::min(link_free_[i], streams_[i].clock));
      ++next_[i];
    }
  }

  void run_loop(int64_t count, double weight) {
    const int64_t enough = kIterationsSimulated + 2 * std::ssize(streams_);
    const std::vector<size_t> loop_begins = next_;
    std::vector<double> before(streams_.size());
    for (int64_t done = 0; done < count;) {
      const int64_t iterations = done >= (simulated_ > kMaxTasksSimulated ? 1 : enough) ? count - done : 1;
      for (size_t i = 0; i < streams_.size(); ++i) {
        next_[i] = loop_begins[i] + 1;
        before[i] = streams_[i].clock;
      }
      run_body(weight * static_cast<double>(iterations));
      for (size_t i = 0; i < streams_.size(); ++i) {
        streams_[i].clock += (streams_[i].clock - before[i]) * static_cast<double>(iterations - 1);
      }
      done += iterations;
    }
    for (size_t& next : next_) ++next;
  }

  // Takes every stream to where a region next begins or ends.
  void run_to_boundary(double weight) {
    for (int stream = 0; stream < std::ssize(streams_); ++stream) ready_.push_back(stream);
    while (!ready_.empty()) {
      const int stream = ready_.back();
      ready_.pop_back();
      for (++simulated_; try_task(stream, weight); ++simulated_) ++next_[stream];
    }
    for (int stream = 0; stream < std::ssize(streams_); ++stream) {
      if (task(stream).kind != task(0).kind || task(stream).kind == Task::kFinish) {
        throw std::logic_error("the ranks of a simulation wait for one another");
      }
    }
  }

  // False if the stream must stop before its next task.
  bool try_task(int index, double weight) {
    Stream& stream = streams_[index];
    const Task& next = task(index);
    InstructionTime& time = stream.times[next_[index]];
    if (next.kind == Task::kCompute) {
      stream.compute.seconds += weight * next.cost.seconds;
      stream.compute.product_operations += weight * next.cost.product_operations;
      stream.compute.other_operations += weight * next.cost.other_operations;
    } else if (next.kind == Task::kPost ||
               (next.kind == Task::kFinish && try_finish(stream, stream.rendezvous[next.begin], time, weight))) {
      stream.communication_seconds += weight * next.cost.seconds;
    } else {
      return false;
    }
    stream.clock += next.cost.seconds;
    time.seconds += weight * next.cost.seconds;
    for (int i = next.begin; i < next.end && next.kind == Task::kPost; ++i) arrive(index, stream.rendezvous[i]);
    return true;
  }

  void arrive(int stream, int id) {
    const Rendezvous& rendezvous = schedule_.rendezvous[id];
    Pending& pending = pending_[id];
    pending.arrived.push_back(stream);
    pending.start = std::max(pending.start, streams_[stream].clock);
    if (std::ssize(pending.arrived) < rendezvous.posts) return;
    if (schedule_.overlap) {
      for (const int member : pending.arrived) pending.start = std::max(pending.start, link_free_[member]);
    }
    if (rendezvous.receiver >= 0) return ready_.push_back(rendezvous.receiver);
    for (const int member : pending.arrived) {
      link_free_[member] = pending.start + rendezvous.seconds;
      if (member != stream) ready_.push_back(member);
    }
  }

  bool try_finish(Stream& stream, int id, InstructionTime& time, double weight) {
    const Rendezvous& rendezvous = schedule_.rendezvous[id];
    Pending& pending = pending_[id];
    if (std::ssize(pending.arrived) < rendezvous.posts) return false;
    const double waited = std::max(0.0, pending.start - stream.clock);
    const double hidden = schedule_.overlap ? std::clamp(stream.clock - pending.start, 0.0, rendezvous.seconds) : 0;
    stream.clock += waited + rendezvous.seconds - hidden;
    stream.communication_seconds += weight * (rendezvous.seconds - hidden);
    time += InstructionTime{rendezvous.seconds, waited} * weight;
    if (rendezvous.receiver >= 0 || ++pending.finished == rendezvous.posts) pending = {};
    return true;
  }

  const Graph& graph_;
  Schedule& schedule_;
  std::vector<Stream>& streams_ = schedule_.streams;
  std::vector<size_t> next_ = std::vector<size_t>(streams_.size());       // each stream's next task
  std::vector<double> link_free_ = std::vector<double>(streams_.size());  // when its exchanges so far are over
  std::vector<Pending> pending_ = std::vector<Pending>(schedule_.rendezvous.size());
  std::vector<int> ready_;  // streams that may be able to go on
  int64_t simulated_ = 0;   // tasks
};

}  // namespace

void simulate(const Graph& graph, Schedule& schedule) {
  for (Stream& stream : schedule.streams) stream.times.resize(stream.tasks.size());
  Simulator(graph, schedule).run_body(1);
}

}  // namespace spmdrun
