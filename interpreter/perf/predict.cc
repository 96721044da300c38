#include "interpreter/perf/predict.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "interpreter/perf/simulator.h"

namespace spmdrun {
namespace {

// Makes a stream of each rank class, and a rendezvous of each exchange among the classes that its groups connect.
class PlanScheduler {
 public:
  PlanScheduler(const Mesh& mesh, const Plan& plan, const Hardware& hardware, Schedule& schedule)
      : mesh_(mesh), plan_(plan), costs_(hardware, mesh), schedule_(schedule) {}

  // Classes are added in order.
  void add_class(int first_rank) {
    rank_ = first_rank;
    schedule_.streams.emplace_back();
    in_flight_.resize(plan_.of(rank_).exchange_slots);
    for (const Step& step : plan_.of(rank_).steps) {
      instruction_ = step.instruction;
      std::visit([this](const auto& action) { add(action); }, step.action);
    }
    push(Task::kEnd);
  }

 private:
  void push(Task::Kind kind, KernelCost cost = {}, int rendezvous = 0) {
    schedule_.streams.back().tasks.push_back({kind, instruction_, rendezvous, rendezvous + 1, cost});
  }

  template <class Large>
  void add(const std::unique_ptr<Large>& large) {
    add(*large);
  }
  void add(const step::Nop& /*nop*/) {}
  void add(const step::Calculate& /*calculation*/) {}
  void add(const step::LoopExit& /*exit*/) {}
  void add(const step::Probe& /*probe*/) {}
  void add(const step::Assert& /*assertion*/) {}
  void add(const step::Read& /*read*/) { push(Task::kCompute, {costs_.launch_seconds()}); }
  void add(const step::BranchBegin& /*begin*/) { push(Task::kRegionBegin); }
  void add(const step::BranchExit& /*exit*/) { push(Task::kRegionEnd); }
  void add(const step::Launch& launch) { push(Task::kCompute, costs_.kernel(launch.kernel)); }
  void add(const step::TupleLaunch& launch) {
    const KernelCost cost = costs_.kernel(launch.kernel);
    if (launch.instructions.empty()) return push(Task::kCompute, cost);
    // As in a run, the steps of a fused kernel share its cost equally.
    const double share = 1 / static_cast<double>(launch.instructions.size());
    for (const int instruction : launch.instructions) {
      instruction_ = instruction;
      push(Task::kCompute, {cost.seconds * share, cost.product_operations * share, cost.other_operations * share});
    }
  }
  void add(const step::DynamicSlice& slice) { push(Task::kCompute, costs_.kernel(slice.copy)); }
  void add(const step::LoopBegin& /*begin*/) { push(Task::kRegionBegin); }
  void add(const step::LoopBackEdge& /*edge*/) { push(Task::kRegionEnd); }
  void add(const step::Wait& wait) { push(Task::kFinish, {}, in_flight_.at(wait.slot)); }

  void add(const step::Post& post) {
    const int component = components(post.exchange.axes)[plan_.class_of_rank[rank_]];
    const auto [id, is_new] = ids_.try_emplace({post.exchange.sequence, component}, schedule_.rendezvous.size());
    if (is_new) schedule_.rendezvous.emplace_back();
    Rendezvous& rendezvous = schedule_.rendezvous[id->second];
    ++rendezvous.posts;
    rendezvous.seconds = std::max(rendezvous.seconds, costs_.exchange_seconds(post, rank_));
    std::vector<int>& own = schedule_.streams.back().rendezvous;
    push(Task::kPost, {costs_.launch_seconds()}, in_flight_.at(post.slot) = static_cast<int>(own.size()));
    own.push_back(id->second);
  }

  // Union-find: each rank class's representative, after joining the classes that share a group over `axes`.
  const std::vector<int>& components(AxisSet axes) {
    const auto [entry, is_new] = components_.try_emplace(axes, plan_.classes.size());
    std::vector<int>& parents = entry->second;
    if (!is_new) return parents;
    std::iota(parents.begin(), parents.end(), 0);
    const auto find = [&](int at) {
      while (parents[at] != at) at = parents[at] = parents[parents[at]];
      return at;
    };
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      const int root = find(plan_.class_of_rank[mesh_.member(rank, axes, 0)]);
      parents[find(plan_.class_of_rank[rank])] = root;
    }
    for (int at = 0; at < std::ssize(parents); ++at) parents[at] = find(at);
    return parents;
  }

  const Mesh& mesh_;
  const Plan& plan_;
  CostModel costs_;
  Schedule& schedule_;
  int rank_ = 0;
  int instruction_ = kNoInstruction;
  std::vector<int> in_flight_;                   // by slot
  std::map<std::pair<uint64_t, int>, int> ids_;  // of rendezvous, by exchange and component
  std::map<AxisSet, std::vector<int>> components_;
};

}  // namespace

Forecast predict(const Graph& graph, const Plan& plan, const Hardware& hardware) {
  std::vector<std::vector<int>> members(plan.classes.size());
  for (int rank = 0; rank < graph.mesh.ranks(); ++rank) members[plan.class_of_rank[rank]].push_back(rank);
  Schedule schedule = {.overlap = hardware.overlap};
  PlanScheduler scheduler(graph.mesh, plan, hardware, schedule);
  for (const std::vector<int>& ranks : members) scheduler.add_class(ranks[0]);
  simulate(graph, schedule);

  Forecast forecast = {{hardware.name, hardware.description}};
  Prediction& prediction = forecast.prediction;
  double busiest = -1;
  for (size_t i = 0; i < members.size(); ++i) {
    const Stream& stream = schedule.streams[i];
    RankTimes& times = forecast.times.emplace_back();
    for (size_t task = 0; task < stream.tasks.size(); ++task) {
      const int instruction = stream.tasks[task].instruction;
      if (instruction != kNoInstruction) times.push_back({instruction, stream.times[task]});
    }
    const double busy = stream.compute.seconds + stream.communication_seconds;
    prediction.seconds = std::max({prediction.seconds, stream.clock, busy});
    prediction.product_operations += stream.compute.product_operations * static_cast<double>(members[i].size());
    prediction.other_operations += stream.compute.other_operations * static_cast<double>(members[i].size());
    if (busy <= busiest) continue;
    busiest = busy;
    prediction.rank = members[i][0];
    prediction.compute_seconds = stream.compute.seconds;
    prediction.communication_seconds = stream.communication_seconds;
  }
  prediction.idle_seconds = prediction.seconds - busiest;
  prediction.memory_bytes = hardware.memory_bytes * std::min(1.0, hardware.devices / graph.mesh.ranks());
  return forecast;
}

}  // namespace spmdrun
