#include "interpreter/backends/cpu/shared_memory.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <numeric>

#include "ops/cpu/formulas.h"
#include "ops/cpu/tiles.h"

namespace spmdrun {
namespace {

using cpu::element_at;

// Tiles in a slice: few enough to stay in a core's cache while it is copied to every member, and enough to be worth
// handing to a thread. Between these limits there is a slice for each member.
constexpr int64_t kMaxTiles = 32;
constexpr int64_t kMinTiles = 2;

}  // namespace

// Some ranks' buffers, and the work of moving data between them once all have arrived. The work comes in slices, which
// any member's thread may take, so a busy rank holds nobody up. What a slice gives does not depend on who takes it.
class PendingCollective {
 public:
  // For kSendReceive and kBroadcast, it is one link: `count` elements from member 0 to member 1.
  PendingCollective(const Exchange& exchange, int64_t count, int members)
      : kind_(exchange.kind),
        dtype_(exchange.dtype),
        op_(exchange.op),
        root_(exchange.root),
        count_(count),
        members_(members),
        missing_(members) {
    if (kind_ == Exchange::kAllGather || kind_ == Exchange::kReduceScatter) {
      block_ends_.resize(members);
      std::partial_sum(exchange.counts.begin(), exchange.counts.end(), block_ends_.begin());
      count_ = block_ends_.back();
    }
    slice_length_ = std::clamp(count_ / members / cpu::kTileLength + 1, kMinTiles, kMaxTiles) * cpu::kTileLength;
    slices_ = (count_ + slice_length_ - 1) / slice_length_;
  }

  // Calls must not overlap. True for the last to arrive.
  bool arrive(int member, const std::byte* send, std::byte* receive) {
    members_[member] = {send, receive};
    return --missing_ == 0;
  }

  // Takes slices until none is left. True once all are done.
  bool advance() {
    if (missing_ > 0) return false;
    while (taken_ < slices_) {
      const int64_t first = taken_++ * slice_length_;
      if (first >= count_) break;
      move_slice(first, std::min(slice_length_, count_ - first));
      ++done_;
    }
    return done_ == slices_;
  }

 private:
  void move_slice(int64_t first, int64_t count) {
    const int64_t size = byte_size(dtype_);
    if (kind_ == Exchange::kSendReceive || kind_ == Exchange::kBroadcast) {
      std::memcpy(members_[1].receive + first * size, members_[0].send + first * size, count * size);
      return;
    }
    if (kind_ == Exchange::kAllGather) {
      for_each_block(first, count, [&](const Member& owner, int64_t in_block, int64_t in_slice, int64_t part) {
        std::memcpy(members_[0].receive + (first + in_slice) * size, owner.send + in_block * size, part * size);
      });
    } else {
      cpu::with_arithmetic(dtype_, [&](auto zero) { reduce_slice<decltype(zero)>(first, count); });
    }
    if (kind_ != Exchange::kAllGather && kind_ != Exchange::kAllReduce) return;
    for (size_t i = 1; i < members_.size(); ++i) {
      std::memcpy(members_[i].receive + first * size, members_[0].receive + first * size, count * size);
    }
  }

  template <class T>
  void reduce_slice(int64_t first, int64_t count) {
    const cpu::TileLoop<T> combine = cpu::loop_for<T>(formula_of(op_));
    const auto members = static_cast<int64_t>(members_.size());
    cpu::Tile<T> scratch;
    for (int64_t start = first; start < first + count; start += cpu::kTileLength) {
      const int64_t length = std::min(cpu::kTileLength, first + count - start);
      const auto term = [&](int64_t member) { return element_at(members_[member].send, dtype_, start); };
      if (kind_ == Exchange::kReduceScatter) {
        const T* total = cpu::combine_rows(combine, dtype_, term, 0, members, length, scratch.data());
        for_each_block(start, length, [&](const Member& owner, int64_t in_block, int64_t in_tile, int64_t part) {
          cpu::convert_to(dtype_, element_at(owner.receive, dtype_, in_block), 1, part, total + in_tile);
        });
        continue;
      }
      void* out = element_at(members_[kind_ == Exchange::kReduce ? root_ : 0].receive, dtype_, start);
      T* place = dtype_ == cpu::kDTypeOf<T> ? static_cast<T*>(out) : scratch.data();
      const T* total = cpu::combine_rows(combine, dtype_, term, 0, members, length, place);
      if (total != out) cpu::convert_to(dtype_, out, 1, length, total);
    }
  }

  // Calls visit(member, element in its block, element in the range, count) for the blocks that meet a range.
  template <class Visit>
  void for_each_block(int64_t first, int64_t count, const Visit& visit) const {
    auto end = std::ranges::upper_bound(block_ends_, first);
    for (int64_t at = first; at < first + count; ++end) {
      const int64_t length = std::min(*end, first + count) - at;
      const int64_t block_start = end == block_ends_.begin() ? 0 : end[-1];
      if (length > 0) visit(members_[end - block_ends_.begin()], at - block_start, at - first, length);
      at += length;
    }
  }

  struct Member {
    const std::byte* send = nullptr;
    std::byte* receive = nullptr;
  };

  Exchange::Kind kind_;
  DType dtype_;
  ReduceOp op_;
  int root_;
  int64_t count_;
  int64_t slice_length_;
  int64_t slices_;
  std::vector<int64_t> block_ends_;
  std::vector<Member> members_;
  std::atomic<int> missing_;
  std::atomic<int64_t> taken_ = 0;
  std::atomic<int64_t> done_ = 0;
};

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

void SharedMemoryTransport::post(int rank, const Exchange& exchange) {
  const int index = mesh_.index_in_group(rank, exchange.axes);
  const auto rank_of = [&](int member) { return mesh_.member(rank, exchange.axes, member); };
  const auto send = [&](const Transfer& to) { join(rank, exchange, {rank_of(to.peer), rank}, 0, to); };
  const auto receive = [&](const Transfer& from) { join(rank, exchange, {rank, rank_of(from.peer)}, 1, from); };
  if (exchange.kind == Exchange::kSendReceive) {
    for (const Transfer& transfer : exchange.sends) send(transfer);
    for (const Transfer& transfer : exchange.receives) receive(transfer);
  } else if (exchange.kind == Exchange::kBroadcast) {
    // As links, so that a member waits for the root alone.
    const int readers = index == exchange.root ? mesh_.group_size(exchange.axes) : 0;
    for (int peer = 0; peer < readers; ++peer) send({peer, 0, exchange.count});
    receive({exchange.root, 0, exchange.count});
  } else {
    join(rank, exchange, {rank_of(0)}, index, {0, 0, exchange.count});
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
