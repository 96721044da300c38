#include "interpreter/perf/schedule.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

namespace spmdrun {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& graph, const Plan& plan, const Hardware& hardware)
      : mesh_(graph.mesh), plan_(plan), costs_(hardware, graph.mesh) {}

  Schedule make() {
    schedule_.rank_classes.resize(plan_.classes.size());
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      RankClass& rank_class = schedule_.rank_classes[plan_.class_of_rank[rank]];
      if (rank_class.ranks++ == 0) rank_class.first_rank = rank;
    }
    for (rank_class_ = 0; rank_class_ < static_cast<int>(plan_.classes.size()); ++rank_class_) {
      for (const Step& step : plan_.classes[rank_class_].steps) {
        instruction_ = step.instruction;
        std::visit([this](const auto& action) { add(action); }, step.action);
      }
      push(Task::kEnd);
    }
    return std::move(schedule_);
  }

 private:
  void push(Task::Kind kind, KernelCost cost = {}, int meeting = 0) {
    schedule_.rank_classes[rank_class_].tasks.push_back({kind, instruction_, meeting, cost});
  }

  template <class Large>
  void add(const std::unique_ptr<Large>& large) {
    add(*large);
  }
  void add(const step::Nop& /*nothing*/) {}
  void add(const step::Calculate& /*calculation*/) {}
  void add(const step::LoopExit& /*leave*/) {}
  void add(const step::Probe& /*probe*/) {}
  void add(const step::Launch& launch) { push(Task::kCompute, costs_.kernel(launch.kernel)); }
  void add(const step::DynamicSlice& window) { push(Task::kCompute, costs_.kernel(window.copy)); }
  void add(const step::LoopBegin& /*enter*/) { push(Task::kLoopBegin); }
  void add(const step::LoopBackEdge& /*again*/) { push(Task::kLoopEnd); }
  void add(const step::Wait& finish) { push(Task::kFinish, {}, in_flight_.at(finish.slot)); }

  void add(const step::Post& post) {
    const auto [entry, is_new] =
        collective_ids_.try_emplace({post.exchange.sequence, circles(post.exchange.axes)[rank_class_]},
                                    static_cast<int>(schedule_.meetings.size()));
    if (is_new) schedule_.meetings.emplace_back();
    Gathering& meeting = schedule_.meetings[entry->second];
    ++meeting.rank_classes;
    meeting.seconds =
        std::max(meeting.seconds, costs_.exchange_seconds(post, schedule_.rank_classes[rank_class_].first_rank));
    in_flight_.at(post.slot) = entry->second;
    push(Task::kPost, {costs_.launch_seconds()}, entry->second);
  }

  // For each lane, one of those that groups over `axes` tie it to.
  const std::vector<int>& circles(AxisSet axes) {
    const auto [entry, is_new] = circles_.try_emplace(axes, plan_.classes.size());
    std::vector<int>& leaders = entry->second;
    if (!is_new) return leaders;
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leader_of = [&](int rank_class) {
      while (leaders[rank_class] != rank_class) rank_class = leaders[rank_class] = leaders[leaders[rank_class]];
      return rank_class;
    };
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      const int leader = leader_of(plan_.class_of_rank[mesh_.member(rank, axes, 0)]);
      leaders[leader_of(plan_.class_of_rank[rank])] = leader;
    }
    for (size_t rank_class = 0; rank_class < leaders.size(); ++rank_class)
      leaders[rank_class] = leader_of(static_cast<int>(rank_class));
    return leaders;
  }

  const Mesh& mesh_;
  const Plan& plan_;
  CostModel costs_;
  Schedule schedule_;
  int rank_class_ = 0;
  int instruction_ = kNoInstruction;
  std::array<int, kMaxInFlight> in_flight_ = {};
  std::map<std::pair<uint64_t, int>, int> collective_ids_;
  std::map<AxisSet, std::vector<int>> circles_;
};

}  // namespace

Schedule make_schedule(const Graph& graph, const Plan& plan, const Hardware& hardware) {
  return Scheduler(graph, plan, hardware).make();
}

}  // namespace spmdrun
