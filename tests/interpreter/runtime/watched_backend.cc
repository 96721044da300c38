#include "tests/interpreter/runtime/watched_backend.h"

#include <algorithm>
#include <numeric>

namespace spmdrun {
namespace {

int64_t end_of(std::span<const Transfer> transfers) {
  int64_t end = 0;
  for (const Transfer& transfer : transfers) end = std::max(end, transfer.offset + transfer.count);
  return end;
}

// One member's share of the elements that cross.
int64_t crossing(const Exchange& exchange, int member, int members) {
  const BufferLengths lengths = buffer_lengths(exchange, member);
  switch (exchange.kind) {
    case Exchange::kBroadcast:
    case Exchange::kReduce:
      return member == exchange.root ? 0 : exchange.count;
    case Exchange::kAllReduce:
      return member == 0 ? int64_t{2} * (members - 1) * exchange.count : 0;
    case Exchange::kAllGather:
    case Exchange::kReduceScatter:
      return std::abs(lengths.receive - lengths.send);
    default:
      return std::accumulate(exchange.sends.begin(), exchange.sends.end(), int64_t{0},
                             [](int64_t total, const Transfer& transfer) { return total + transfer.count; });
  }
}

bool are_proper(std::span<const Transfer> transfers, int member, int members) {
  std::vector<bool> is_taken(members);
  is_taken[member] = true;
  for (const Transfer& transfer : transfers) {
    if (transfer.count <= 0 || transfer.peer < 0 || transfer.peer >= members || is_taken[transfer.peer]) return false;
    is_taken[transfer.peer] = true;
  }
  return true;
}

}  // namespace

BufferLengths buffer_lengths(const Exchange& exchange, int member) {
  const int64_t total = std::accumulate(exchange.counts.begin(), exchange.counts.end(), int64_t{0});
  const int64_t at_root = member == exchange.root ? exchange.count : 0;
  switch (exchange.kind) {
    case Exchange::kBroadcast:
      return {at_root, exchange.count};
    case Exchange::kReduce:
      return {exchange.count, at_root};
    case Exchange::kAllReduce:
      return {exchange.count, exchange.count};
    case Exchange::kAllGather:
      return {exchange.counts[member], total};
    case Exchange::kReduceScatter:
      return {total, exchange.counts[member]};
    default:
      return {end_of(exchange.sends), end_of(exchange.receives)};
  }
}

WatchedBackend::WatchedBackend(Backend& inner, const Mesh& mesh) : inner_(inner), mesh_(mesh) {
  for (int rank = 0; rank < mesh.ranks(); ++rank) devices_.emplace_back(*this, rank);
}

std::vector<int64_t> WatchedBackend::bytes_allocated() const {
  std::vector<int64_t> bytes;
  for (const WatchedDevice& device : devices_) bytes.push_back(device.allocated);
  return bytes;
}

void WatchedBackend::prepare(std::span<const AxisSet> groups, int64_t largest_reduction, Deadline deadline) {
  groups_.assign(groups.begin(), groups.end());
  largest_reduction_ = largest_reduction;
  for (WatchedDevice& device : devices_) device.next_sequence = 0;
  inner_.prepare(groups, largest_reduction, deadline);
}

void WatchedBackend::post(int rank, const Exchange& exchange) {
  const int member = mesh_.index_in_group(rank, exchange.axes);
  const int members = mesh_.group_size(exchange.axes);
  const int64_t size = byte_size(exchange.dtype);
  const BufferLengths lengths = buffer_lengths(exchange, member);
  const bool is_in_place = exchange.kind == Exchange::kAllReduce && exchange.send == exchange.receive;
  const bool overlaps = !is_in_place && lengths.send > 0 && lengths.receive > 0 &&
                        exchange.send < exchange.receive + lengths.receive * size &&
                        exchange.receive < exchange.send + lengths.send * size;
  const bool reduces = exchange.kind == Exchange::kReduce || exchange.kind == Exchange::kAllReduce ||
                       exchange.kind == Exchange::kReduceScatter;
  const bool was_announced = std::find(groups_.begin(), groups_.end(), exchange.axes) != groups_.end() &&
                             (!reduces || lengths.send * size <= largest_reduction_);
  if (overlaps || !was_announced || exchange.sequence < devices_[rank].next_sequence ||
      !are_proper(exchange.sends, member, members) || !are_proper(exchange.receives, member, members)) {
    ++breaches_;
  }
  devices_[rank].next_sequence = exchange.sequence + 1;
  ++posts_;
  bytes_posted_ += crossing(exchange, member, members) * size;
  inner_.transport().post(rank, exchange);
}

bool WatchedBackend::poll(int rank, const Exchange& exchange) {
  return (!may_finish || may_finish(rank)) && inner_.transport().poll(rank, exchange);
}

}  // namespace spmdrun
