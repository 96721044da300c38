#include "interpreter/perf/predict.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "interpreter/perf/schedule.h"

namespace spmdrun {
namespace {

// Once a pipeline has filled, each iteration takes as long as the one before, so the rest of a long loop is not played.
constexpr int64_t kIterationsPlayed = 64;
constexpr int64_t kMaxTasksPlayed = 20'000'000;

class Simulation {
 public:
  Simulation(const Graph& graph, const Schedule& schedule, bool overlap)
      : graph_(graph), schedule_(schedule), overlap_(overlap), meetings_(schedule.meetings.size()) {
    for (const RankClass& rank_class : schedule.rank_classes)
      runners_.push_back({&rank_class, std::vector<InstructionTime>(rank_class.tasks.size())});
    play_to_loop_end(1);
  }

  void summarize(Prediction& prediction) const {
    for (const Runner& runner : runners_) {
      prediction.seconds = std::max(prediction.seconds, runner.clock);
      prediction.product_operations += runner.work.product_operations * runner.rank_class->ranks;
      prediction.other_operations += runner.work.other_operations * runner.rank_class->ranks;
    }
    const Runner& busiest = *std::max_element(runners_.begin(), runners_.end(),
                                              [](const Runner& a, const Runner& b) { return a.busy() < b.busy(); });
    prediction.seconds = std::max(prediction.seconds, busiest.busy());
    prediction.rank = busiest.rank_class->first_rank;
    prediction.compute_seconds = busiest.work.seconds;
    prediction.communication_seconds = busiest.communication_seconds;
    prediction.idle_seconds = prediction.seconds - busiest.busy();
  }

  std::vector<RankTimes> times() const {
    std::vector<RankTimes> all;
    for (const Runner& runner : runners_) {
      RankTimes& own = all.emplace_back();
      for (size_t i = 0; i < runner.times.size(); ++i) {
        const int instruction = runner.rank_class->tasks[i].instruction;
        if (instruction != kNoInstruction) own.push_back({instruction, runner.times[i]});
      }
    }
    return all;
  }

 private:
  struct Runner {
    const RankClass* rank_class;
    std::vector<InstructionTime> times;  // of each task
    size_t next = 0;
    double clock = 0;
    double link_free = 0;  // when the exchanges that it has begun are over
    KernelCost work;
    double communication_seconds = 0;

    const Task& task() const { return rank_class->tasks[next]; }
    double busy() const { return work.seconds + communication_seconds; }
  };

  struct PendingCollective {
    std::vector<int> arrived;
    int left = 0;
    double start = 0;
  };

  // `weight` is how many executions this one stands for.
  void play_to_loop_end(double weight) {
    for (play_to_boundary(weight); runners_[0].task().kind == Task::kLoopBegin; play_to_boundary(weight)) {
      play_loop(std::get<op::For>(graph_.instructions[runners_[0].task().instruction].op).count, weight);
    }
  }

  void play_loop(int64_t count, double weight) {
    const int64_t enough = kIterationsPlayed + 2 * static_cast<int64_t>(runners_.size());
    std::vector<size_t> bodies;
    for (const Runner& runner : runners_) bodies.push_back(runner.next + 1);
    std::vector<double> before(runners_.size());
    for (int64_t done = 0; done < count;) {
      const int64_t stands_for = done >= (played_ > kMaxTasksPlayed ? 1 : enough) ? count - done : 1;
      for (size_t i = 0; i < runners_.size(); ++i) {
        runners_[i].next = bodies[i];
        before[i] = runners_[i].clock;
      }
      play_to_loop_end(weight * static_cast<double>(stands_for));
      for (size_t i = 0; i < runners_.size(); ++i) {
        runners_[i].clock += (runners_[i].clock - before[i]) * static_cast<double>(stands_for - 1);
      }
      done += stands_for;
    }
    for (Runner& runner : runners_) ++runner.next;
  }

  // Takes every lane to where a loop next begins or ends.
  void play_to_boundary(double weight) {
    for (size_t i = 0; i < runners_.size(); ++i) ready_.push_back(static_cast<int>(i));
    while (!ready_.empty()) {
      const int rank_class = ready_.back();
      ready_.pop_back();
      for (++played_; take(rank_class, weight); ++played_) ++runners_[rank_class].next;
    }
    for (const Runner& runner : runners_) {
      if (runner.task().kind != runners_[0].task().kind || runner.task().kind == Task::kFinish) {
        throw std::logic_error("the ranks of a prediction wait for one another");
      }
    }
  }

  // False if the lane must stop before its next task.
  bool take(int rank_class, double weight) {
    Runner& runner = runners_[rank_class];
    const Task& task = runner.task();
    if (task.kind == Task::kFinish) return finish(runner, weight);
    if (task.kind != Task::kCompute && task.kind != Task::kPost) return false;
    runner.clock += task.cost.seconds;
    runner.times[runner.next].seconds += weight * task.cost.seconds;
    if (task.kind == Task::kPost) {
      runner.communication_seconds += weight * task.cost.seconds;
      arrive(rank_class, task.meeting);
    } else {
      runner.work.seconds += weight * task.cost.seconds;
      runner.work.product_operations += weight * task.cost.product_operations;
      runner.work.other_operations += weight * task.cost.other_operations;
    }
    return true;
  }

  void arrive(int rank_class, int id) {
    PendingCollective& meeting = meetings_[id];
    meeting.arrived.push_back(rank_class);
    meeting.start = std::max(meeting.start, runners_[rank_class].clock);
    if (static_cast<int>(meeting.arrived.size()) < schedule_.meetings[id].rank_classes) return;
    if (overlap_) {
      for (const int member : meeting.arrived) meeting.start = std::max(meeting.start, runners_[member].link_free);
    }
    for (const int member : meeting.arrived) {
      runners_[member].link_free = meeting.start + schedule_.meetings[id].seconds;
      if (member != rank_class) ready_.push_back(member);
    }
  }

  bool finish(Runner& runner, double weight) {
    const int id = runner.task().meeting;
    PendingCollective& meeting = meetings_[id];
    const Gathering& planned = schedule_.meetings[id];
    if (static_cast<int>(meeting.arrived.size()) < planned.rank_classes) return false;
    const double waited = std::max(0.0, meeting.start - runner.clock);
    const double hidden = overlap_ ? std::clamp(runner.clock - meeting.start, 0.0, planned.seconds) : 0;
    runner.clock += waited + planned.seconds - hidden;
    runner.communication_seconds += weight * (planned.seconds - hidden);
    runner.times[runner.next].seconds += weight * planned.seconds;
    runner.times[runner.next].waiting_seconds += weight * waited;
    if (++meeting.left == planned.rank_classes) meeting = {};
    return true;
  }

  const Graph& graph_;
  const Schedule& schedule_;
  bool overlap_;
  std::vector<Runner> runners_;
  std::vector<PendingCollective> meetings_;
  std::vector<int> ready_;
  int64_t played_ = 0;
};

}  // namespace

Forecast predict(const Graph& graph, const Plan& plan, const Hardware& hardware) {
  const Schedule schedule = make_schedule(graph, plan, hardware);
  const Simulation simulation(graph, schedule, hardware.overlap);
  Forecast forecast = {{hardware.name, hardware.description}, simulation.times()};
  simulation.summarize(forecast.prediction);
  forecast.prediction.memory_bytes = hardware.memory_bytes * std::min(1.0, hardware.devices / graph.mesh.ranks());
  return forecast;
}

}  // namespace spmdrun
