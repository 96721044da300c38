#include "interpreter/perf/costs.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "ops/primitives/rules.h"

namespace spmdrun {

CostModel::CostModel(const Hardware& hardware, const Mesh& mesh)
    : hardware_(hardware),
      mesh_(mesh),
      ranks_per_node_(static_cast<int>(std::min<double>(hardware.ranks_per_node, mesh.ranks()))),
      turns_(std::max(1.0, mesh.ranks() / hardware.devices)) {}

KernelCost CostModel::kernel(const Kernel& kernel) const {
  const KernelDemand demand = std::visit([](const auto& chosen) { return demand_of(chosen); }, kernel);
  const double seconds =
      std::max({demand.bytes / hardware_.memory_bandwidth, demand.functions / hardware_.functions_per_second,
                demand.flops / hardware_.flops_of(demand.product_type)});
  return {launch_seconds() + turns_ * seconds, demand.flops, demand.elements};
}

int CostModel::nodes_spanned(AxisSet axes) {
  const auto [entry, is_new] = nodes_spanned_.try_emplace(axes, 1);
  if (!is_new) return entry->second;
  const std::vector<int> offsets = mesh_.group(0, axes);
  for (const int first : mesh_.group(0, mesh_.all_axes() & ~axes)) {
    int nodes = 1;
    for (size_t i = 1; i < offsets.size(); ++i) {
      nodes += node_of(first + offsets[i]) != node_of(first + offsets[i - 1]) ? 1 : 0;
    }
    entry->second = std::max(entry->second, nodes);
  }
  return entry->second;
}

// The alpha-beta model of NCCL's algorithms. Rings use the network ports of all the members in a node. All-reduce,
// broadcast and reduce have the latency of a tree.
double CostModel::ring_seconds(const step::Post& post) {
  const Exchange& exchange = post.exchange;
  const Link& inside = hardware_.inside_node;
  const Link& between = hardware_.between_nodes;
  const double members = mesh_.group_size(exchange.axes);
  const double nodes = nodes_spanned(exchange.axes);
  const double in_a_node = members / nodes;
  double bandwidth = in_a_node > 1 ? inside.bandwidth : Hardware::kNoLimit;
  if (nodes > 1) bandwidth = std::min(bandwidth, in_a_node * between.bandwidth);

  auto bytes = static_cast<double>(exchange.count);
  for (const int64_t block : post.counts) bytes += static_cast<double>(block);
  bytes *= byte_size(exchange.dtype);
  const double one_pass = bytes * (members - 1) / members / bandwidth;
  const double tree = (in_a_node - 1) * inside.latency + std::ceil(std::log2(nodes)) * between.latency;
  if (exchange.kind == Exchange::kAllReduce) return 2 * (tree + one_pass);
  if (exchange.kind == Exchange::kBroadcast || exchange.kind == Exchange::kReduce) return tree + bytes / bandwidth;
  return (members - nodes) * inside.latency + (nodes - 1) * between.latency + one_pass;
}

// The two links and the rank's own memory work at the same time.
double CostModel::transfer_seconds(const step::Post& post, const std::vector<Transfer>& transfers, int rank) {
  const AxisSet axes = post.exchange.axes;
  const bool is_shift = post.source != nullptr;
  double own = 0;
  double inside = 0;
  double between = 0;
  for (const Transfer& transfer : transfers) {
    const double bytes = static_cast<double>(transfer.count) * byte_size(post.exchange.dtype);
    const int peer = mesh_.member(rank, axes, transfer.peer);
    if (is_shift ? mesh_.group_size(axes) == 1 : peer == rank) {
      own += bytes;
    } else {
      ((is_shift ? nodes_spanned(axes) > 1 : node_of(peer) != node_of(rank)) ? between : inside) += bytes;
    }
  }
  const auto over = [](const Link& link, double bytes) {
    return bytes > 0 ? link.latency + bytes / link.bandwidth : 0;
  };
  return std::max({2 * own / hardware_.memory_bandwidth, over(hardware_.inside_node, inside),
                   over(hardware_.between_nodes, between)});
}

double CostModel::exchange_seconds(const step::Post& post, int rank) {
  if (post.exchange.kind != Exchange::kSendReceive) return turns_ * ring_seconds(post);
  return turns_ * std::max(transfer_seconds(post, post.sends, rank), transfer_seconds(post, post.receives, rank));
}

}  // namespace spmdrun
