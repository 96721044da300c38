#include "interpreter/backends/library_calls.h"

#include <algorithm>
#include <numeric>

namespace spmdrun {

bool are_even(std::span<const int64_t> counts) {
  return std::adjacent_find(counts.begin(), counts.end(), std::not_equal_to()) == counts.end();
}

std::vector<LibraryCall> library_calls(const Exchange& exchange, int member, LibraryLimits limits) {
  std::vector<LibraryCall> calls;
  const auto at = [&](auto* buffer, int64_t element) {
    return buffer == nullptr ? buffer : buffer + element * byte_size(exchange.dtype);
  };
  const auto add = [&](LibraryCall::Kind kind, const std::byte* send, std::byte* receive, int64_t count, int peer) {
    for (int64_t first = 0, chunk = 0; first < count; first += chunk) {
      chunk = std::min(limits.max_count, count - first);
      calls.push_back({kind, at(send, first), at(receive, first), chunk, peer, exchange.dtype, exchange.op});
    }
  };
  const auto broadcast = [&](int64_t offset, int64_t count, int root) {
    std::byte* block = at(exchange.receive, offset);
    add(LibraryCall::kBroadcast, member == root ? exchange.send : block, block, count, root);
  };
  const auto reduce = [&](int64_t offset, int64_t count, int root) {
    add(LibraryCall::kReduce, at(exchange.send, offset), member == root ? exchange.receive : nullptr, count, root);
  };
  const auto add_blocks = [&](LibraryCall::Kind kind, const auto& add_block) {
    const std::span<const int64_t> counts = exchange.counts;
    const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    if (total > 0 && total <= limits.max_count && (limits.takes_uneven_blocks || are_even(counts))) {
      calls.push_back({kind, exchange.send, exchange.receive, counts[member], 0, exchange.dtype, exchange.op, counts});
      return;
    }
    int64_t offset = 0;
    for (int root = 0; root < std::ssize(counts); offset += counts[root++]) add_block(offset, counts[root], root);
  };

  switch (exchange.kind) {
    case Exchange::kBroadcast:
      broadcast(0, exchange.count, exchange.root);
      break;
    case Exchange::kReduce:
      reduce(0, exchange.count, exchange.root);
      break;
    case Exchange::kAllReduce:
      add(LibraryCall::kAllReduce, exchange.send, exchange.receive, exchange.count, 0);
      break;
    case Exchange::kAllGather:
      add_blocks(LibraryCall::kAllGather, broadcast);
      break;
    case Exchange::kReduceScatter:
      add_blocks(LibraryCall::kReduceScatter, reduce);
      break;
    case Exchange::kSendReceive:
      for (const Transfer& from : exchange.receives) {
        add(LibraryCall::kReceive, nullptr, at(exchange.receive, from.offset), from.count, from.peer);
      }
      for (const Transfer& to : exchange.sends) {
        add(LibraryCall::kSend, at(exchange.send, to.offset), nullptr, to.count, to.peer);
      }
  }
  return calls;
}

}  // namespace spmdrun
