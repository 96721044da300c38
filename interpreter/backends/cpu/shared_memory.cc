#include "interpreter/backends/cpu/shared_memory.h"

namespace spmdrun {

void SharedMemoryTransport::join(int rank, const Exchange& exchange, Address address, int member,
                                 const Transfer& part) {
  const bool is_link = address.sender != kEveryone;
  const int64_t offset = part.offset * byte_size(exchange.dtype);
  const std::byte* send = is_link && member == 1 ? nullptr : exchange.send + offset;
  std::byte* receive = is_link && member == 0 ? nullptr : exchange.receive + offset;

  Rank& host = ranks_[address.host];
  const std::lock_guard lock(host.mutex);
  const auto entry = host.open.try_emplace({exchange.sequence, address.sender}).first;
  if (!entry->second) {
    entry->second =
        std::make_shared<PendingCollective>(exchange, part.count, is_link ? 2 : mesh_.group_size(exchange.axes));
  }
  ranks_[rank].joined.push_back({exchange.sequence, entry->second});
  if (entry->second->arrive(member, send, receive)) host.open.erase(entry);
}

void SharedMemoryTransport::send_to(int rank, const Exchange& exchange, const Transfer& transfer) {
  join(rank, exchange, {mesh_.member(rank, exchange.axes, transfer.peer), rank}, 0, transfer);
}

void SharedMemoryTransport::receive_from(int rank, const Exchange& exchange, const Transfer& transfer) {
  join(rank, exchange, {rank, mesh_.member(rank, exchange.axes, transfer.peer)}, 1, transfer);
}

void SharedMemoryTransport::post(int rank, const Exchange& exchange) {
  const int index = mesh_.index_in_group(rank, exchange.axes);
  if (exchange.kind == Exchange::kSendReceive) {
    for (const Transfer& transfer : exchange.sends) send_to(rank, exchange, transfer);
    for (const Transfer& transfer : exchange.receives) receive_from(rank, exchange, transfer);
  } else if (exchange.kind == Exchange::kBroadcast) {
    // As links, so that a member waits for the root alone.
    const int readers = index == exchange.root ? mesh_.group_size(exchange.axes) : 0;
    for (int peer = 0; peer < readers; ++peer) send_to(rank, exchange, {peer, 0, exchange.count});
    receive_from(rank, exchange, {exchange.root, 0, exchange.count});
  } else {
    join(rank, exchange, {mesh_.member(rank, exchange.axes, 0)}, index, {0, 0, exchange.count});
  }
}

bool SharedMemoryTransport::poll(int rank, const Exchange& exchange) {
  bool finished = true;
  std::erase_if(ranks_[rank].joined, [&](const Participant& participant) {
    if (participant.sequence != exchange.sequence) return false;
    const bool is_over = participant.collective->advance();
    finished = finished && is_over;
    return is_over;
  });
  return finished;
}

void SharedMemoryTransport::reset() {
  for (Rank& rank : ranks_) {
    rank.open.clear();
    rank.joined.clear();
  }
}

}  // namespace spmdrun
