// The part of RankRunner that works out what a rank sends to each peer, and what it receives.
#include <algorithm>
#include <optional>
#include <vector>

#include "interpreter/runtime/rank_runner.h"
#include "ops/ir/element.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

std::optional<Transfer> remove_transfer(std::vector<Transfer>& transfers, int peer) {
  const auto found = std::ranges::find(transfers, peer, &Transfer::peer);
  if (found == transfers.end()) return std::nullopt;
  const Transfer transfer = *found;
  transfers.erase(found);
  return transfer;
}

}  // namespace

bool RankRunner::read_ragged_transfers(const step::Post& post, PostedExchange& posted) {
  const Graph& graph = context_.job.graph;
  const Instruction& instruction = graph.instructions[step().instruction];
  const Layout& from = graph.layout(instruction.operands[0]);
  const Extent& rows = from.dims[0].local();
  const Extent& capacity = graph.layout(instruction.results[0]).dims[0].local();
  const std::vector<int> group = graph.mesh.group(rank_, post.exchange.axes);
  const auto download = [&](const Place& place) {
    std::vector<int64_t> counts(group.size());
    device_.download(reinterpret_cast<std::byte*>(counts.data()), address(place), counts.size() * sizeof(int64_t),
                     context_.job.deadline);
    return counts;
  };
  const std::vector<int64_t> sent = download(post.sent_counts);
  const std::vector<int64_t> received = download(post.received_counts);
  if (const auto fault = fault_in_counts(sent, received, rows.at(rank_), capacity.at(rank_))) {
    record_fault(position(), step().instruction, fault->code, fault->message, fault->help);
    if (!context_.backend.only_rank()) return false;
  }
  const Shape shape = from.local_shape(rank_);
  const int64_t width = element_count({shape.begin() + 1, shape.end()});
  // After a fault, the peers in other processes still post. Both ends cut a count alike, and stay in their buffers.
  const auto transfers = [&](const std::vector<int64_t>& counts, const Extent& own, const Extent& others) {
    std::vector<Transfer> list;
    int64_t next = 0;
    for (int member = 0; member < std::ssize(group); ++member) {
      const int64_t count = std::clamp<int64_t>(counts[member], 0, std::min(own.at(rank_), others.at(group[member])));
      next = std::min(next, own.at(rank_) - count);
      if (count * width > 0) list.push_back({member, next * width, count * width});
      next += count;
    }
    return list;
  };
  posted.sends = transfers(sent, rows, capacity);
  posted.receives = transfers(received, capacity, rows);
  int64_t& bytes = ragged_bytes_[step().instruction].emplace_back();
  for (const Transfer& transfer : posted.sends)
    bytes += group[transfer.peer] == rank_ ? 0 : transfer.count * byte_size(post.exchange.dtype);
  return true;
}

// Finds the rank's peers. What it would send to itself, or gets from nobody, its device copies or zeroes. Returns
// whether anything is left for the transport.
bool RankRunner::resolve_transfers(const step::Post& post, PostedExchange& posted) {
  constexpr int kNobody = -1;
  auto& [exchange, sends, receives, is_pending] = posted;
  sends = post.sends;
  receives = post.receives;
  if (post.is_ragged() && !read_ragged_transfers(post, posted)) return false;
  if (post.source != nullptr && !receives.empty()) receives[0].peer = static_cast<int>(post.source->at(rank_));
  if (post.source != nullptr && !sends.empty()) {
    sends.clear();
    for (const int reader : post.readers.at(rank_)) sends.push_back({reader, 0, post.sends[0].count});
  }
  const int self = context_.job.graph.mesh.index_in_group(rank_, exchange.axes);
  const std::optional<Transfer> from = remove_transfer(sends, self);
  if (const std::optional<Transfer> to = remove_transfer(receives, from ? self : kNobody)) {
    const DType dtype = exchange.dtype;
    ElementwiseKernel copy{.arithmetic = arithmetic_type(dtype),
                           .ndim = 1,
                           .shape = {to->count},
                           .out = exchange.receive + to->offset * byte_size(dtype),
                           .out_dtype = dtype,
                           .out_strides = {1}};
    if (from) copy.operands[0] = {exchange.send + from->offset * byte_size(dtype), dtype, {1}};
    device_.launch(copy, step().instruction);
  }
  exchange.sends = sends;
  exchange.receives = receives;
  return !sends.empty() || !receives.empty();
}

}  // namespace spmdrun
