#include "interpreter/backends/cpu/pending_collective.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/cpu/tiles.h"

namespace spmdrun {
namespace {

using cpu::element_at;

// A slice stays in a core's cache while it is copied to every member, and there is one for each if that is worth it.
constexpr int64_t kMaxTiles = 32;
constexpr int64_t kFewestTiles = 2;

}  // namespace

PendingCollective::PendingCollective(const Exchange& exchange, int64_t count, int members)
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
  slice_length_ = std::clamp(count_ / members / cpu::kTileLength + 1, kFewestTiles, kMaxTiles) * cpu::kTileLength;
  slices_ = (count_ + slice_length_ - 1) / slice_length_;
}

bool PendingCollective::arrive(int member, const std::byte* send, std::byte* receive) {
  members_[member] = {send, receive};
  return --missing_ == 0;
}

bool PendingCollective::advance() {
  if (missing_ > 0) return false;
  while (taken_ < slices_) {
    const int64_t first = taken_++ * slice_length_;
    if (first >= count_) break;
    move_slice(first, std::min(slice_length_, count_ - first));
    ++done_;
  }
  return done_ == slices_;
}

template <class Visit>
void PendingCollective::for_each_block(int64_t first, int64_t count, const Visit& visit) const {
  auto end = std::upper_bound(block_ends_.begin(), block_ends_.end(), first);
  for (int64_t at = first; at < first + count; ++end) {
    const int64_t length = std::min(*end, first + count) - at;
    const int64_t block_start = end == block_ends_.begin() ? 0 : end[-1];
    if (length > 0) visit(members_[end - block_ends_.begin()], at - block_start, at - first, length);
    at += length;
  }
}

void PendingCollective::copy_from_first_member(int64_t first, int64_t count) {
  const std::byte* from = element_at(members_[0].receive, dtype_, first);
  for (size_t i = 1; i < members_.size(); ++i) {
    std::memcpy(element_at(members_[i].receive, dtype_, first), from, count * byte_size(dtype_));
  }
}

template <class T>
void PendingCollective::reduce_slice(int64_t first, int64_t count) {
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

void PendingCollective::move_slice(int64_t first, int64_t count) {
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
  if (kind_ == Exchange::kAllGather || kind_ == Exchange::kAllReduce) copy_from_first_member(first, count);
}

}  // namespace spmdrun
