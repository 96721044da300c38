#include "interpreter/perf/rank_load.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "interpreter/compiler/plan.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

using ElementsOfRank = std::function<double(int rank, int index)>;

ElementsOfRank elements_of_transfers(const step::Post& post) {
  if (post.source != nullptr) {
    return [&post](int rank, int index) {
      const std::vector<int>& readers = post.readers.at(rank);
      const auto others = std::ssize(readers) - std::ranges::count(readers, index);
      return post.sends.empty() ? 0 : static_cast<double>(others) * static_cast<double>(post.sends[0].count);
    };
  }
  double all = 0;
  for (const Transfer& send : post.sends) all += static_cast<double>(send.count);
  return [&post, all](int /*rank*/, int index) {
    const auto own = std::ranges::lower_bound(post.sends, index, {}, &Transfer::peer);
    const bool keeps_some = own != post.sends.end() && own->peer == index && !post.is_ragged();
    return keeps_some ? all - static_cast<double>(own->count) : all;
  };
}

// For a rank, and its index in the group.
ElementsOfRank elements_sent(const step::Post& post, int members) {
  const Exchange& exchange = post.exchange;
  const auto count = static_cast<double>(exchange.count);
  const double others = members - 1;
  const int root = exchange.root;
  switch (exchange.kind) {
    case Exchange::kBroadcast:
      return [=](int /*rank*/, int index) { return index == root ? others * count : 0; };
    case Exchange::kReduce:
      return [=](int /*rank*/, int index) { return index == root ? 0 : count; };
    case Exchange::kAllReduce:
      return [=](int /*rank*/, int /*index*/) { return 2 * others * count / members; };
    case Exchange::kAllGather:
      return [&post, others](int /*rank*/, int index) { return others * static_cast<double>(post.counts[index]); };
    case Exchange::kReduceScatter: {
      const double all = std::accumulate(post.counts.begin(), post.counts.end(), 0.0);
      return [&post, all](int /*rank*/, int index) { return all - static_cast<double>(post.counts[index]); };
    }
    case Exchange::kSendReceive:
      break;
  }
  return elements_of_transfers(post);
}

double flops_of_step(const Step& step) {
  const auto flops = [](const auto* launch) {
    return std::visit([](const auto& kernel) { return demand_of(kernel).flops; }, launch->kernel);
  };
  if (const auto* launch = boxed_step<step::Launch>(step.action)) return flops(launch);
  const auto* launch = boxed_step<step::TupleLaunch>(step.action);
  return launch != nullptr ? flops(launch) : 0;
}

// The shares of an all_reduce may add up to a rounding error less than a whole number.
int64_t rounded_down(double amount) { return amount < 0x1p63 ? static_cast<int64_t>(amount + 1e-3) : INT64_MAX; }

}  // namespace

std::vector<RankLoad> count_rank_loads(const Graph& graph, const std::vector<ValueId>& outputs) {
  const Mesh& mesh = graph.mesh;
  const Plan plan = make_plan(graph, outputs, {});
  std::vector<std::vector<int>> ranks_of_class(plan.classes.size());
  for (int rank = 0; rank < mesh.ranks(); ++rank) ranks_of_class[plan.class_of_rank[rank]].push_back(rank);

  std::vector<double> bytes(mesh.ranks());
  std::vector<double> flops(plan.classes.size());
  for (size_t own = 0; own < plan.classes.size(); ++own) {
    for (const Step& step : plan.classes[own].steps) {
      if (step.instruction == kNoInstruction) continue;
      const Instruction& instruction = graph.instructions[step.instruction];
      const auto executions = static_cast<double>(graph.executions(instruction));
      flops[own] += executions * flops_of_step(step);
      const auto* post = boxed_step<step::Post>(step.action);
      const auto* collective = std::get_if<op::Collective>(&instruction.op);
      if (post == nullptr || (collective != nullptr && collective->kind == CollectiveKind::kBarrier)) continue;
      const AxisSet axes = post->exchange.axes;
      if (mesh.group_size(axes) == 1) continue;
      const ElementsOfRank elements = elements_sent(*post, mesh.group_size(axes));
      for (const int rank : ranks_of_class[own])
        bytes[rank] += executions * byte_size(post->exchange.dtype) * elements(rank, mesh.index_in_group(rank, axes));
    }
  }
  std::vector<RankLoad> loads(mesh.ranks());
  for (int rank = 0; rank < mesh.ranks(); ++rank)
    loads[rank] = {rounded_down(bytes[rank]), rounded_down(flops[plan.class_of_rank[rank]])};
  return loads;
}

}  // namespace spmdrun
