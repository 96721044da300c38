#include "interpreter/compiler/arena.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <queue>
#include <set>
#include <utility>

#include "support/saturating.h"

namespace spmdrun {
namespace {

// The tighter method takes quadratic time, which up to here is no more than the rest of planning takes.
constexpr size_t kMaxBlocksBySize = 4096;

// Best fit, in a range that grows when nothing fits.
class FreeList {
 public:
  int64_t end() const { return end_; }

  int64_t allocate(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, start] = *fit;
      remove(start, size);
      if (size > bytes) insert(start + bytes, size - bytes);
      return start;
    }
    int64_t start = end_;
    if (!by_start_.empty()) {
      const auto [last_start, last_size] = *by_start_.rbegin();
      if (last_start + last_size == end_) {
        remove(last_start, last_size);
        start = last_start;
      }
    }
    end_ = saturating_add(start, bytes);
    return start;
  }

  void release(int64_t start, int64_t bytes) {
    if (const auto after = by_start_.find(start + bytes); after != by_start_.end()) {
      bytes += after->second;
      remove(after->first, after->second);
    }
    if (auto before = by_start_.lower_bound(start); before != by_start_.begin()) {
      const auto [before_start, before_size] = *--before;
      if (before_start + before_size == start) {
        remove(before_start, before_size);
        start = before_start;
        bytes += before_size;
      }
    }
    insert(start, bytes);
  }

 private:
  void insert(int64_t start, int64_t size) {
    by_start_.emplace(start, size);
    by_size_.emplace(size, start);
  }
  void remove(int64_t start, int64_t size) {
    by_start_.erase(start);
    by_size_.erase({size, start});
  }

  int64_t end_ = 0;
  std::map<int64_t, int64_t> by_start_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

// Best fit in order of time, as an allocator would. Also finds the peak of live bytes, a lower bound for any arena.
Arena place_in_time_order(const std::vector<Block>& blocks, int64_t& peak_live_bytes) {
  Arena arena{0, std::vector<int64_t>(blocks.size())};
  FreeList free;
  using Release = std::pair<int64_t, size_t>;
  std::priority_queue<Release, std::vector<Release>, std::greater<>> releases;
  int64_t in_use = 0;
  for (size_t i = 0; i < blocks.size() && free.end() != kSaturated; ++i) {
    for (; !releases.empty() && releases.top().first < blocks[i].first; releases.pop()) {
      const size_t done = releases.top().second;
      free.release(arena.offsets[done], blocks[done].bytes);
      in_use -= blocks[done].bytes;
    }
    arena.offsets[i] = free.allocate(blocks[i].bytes);
    releases.emplace(blocks[i].last, i);
    in_use = saturating_add(in_use, blocks[i].bytes);
    peak_live_bytes = std::max(peak_live_bytes, in_use);
  }
  arena.bytes = free.end();
  return arena;
}

// Greedy by size: the largest first, each in the lowest gap among the blocks that are live with it.
Arena place_by_size(const std::vector<Block>& blocks) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  const auto weight = [&](size_t i) { return std::pair(blocks[i].bytes, blocks[i].last - blocks[i].first); };
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return weight(a) > weight(b); });

  struct Placed {
    int64_t offset;
    Block block;
  };
  std::vector<Placed> placed;  // by offset
  Arena arena{0, std::vector<int64_t>(blocks.size())};
  for (const size_t i : order) {
    const Block& block = blocks[i];
    int64_t offset = 0;
    for (const Placed& other : placed) {
      if (other.offset - offset >= block.bytes) break;
      if (other.block.last < block.first || block.last < other.block.first) continue;
      offset = std::max(offset, saturating_add(other.offset, other.block.bytes));
    }
    const auto is_lower = [&](const Placed& other) { return other.offset <= offset; };
    placed.insert(std::partition_point(placed.begin(), placed.end(), is_lower), {offset, block});
    arena.offsets[i] = offset;
    arena.bytes = std::max(arena.bytes, saturating_add(offset, block.bytes));
  }
  return arena;
}

}  // namespace

Arena place_blocks(const std::vector<Block>& blocks) {
  int64_t peak_live_bytes = 0;
  Arena arena = place_in_time_order(blocks, peak_live_bytes);
  if (arena.bytes == peak_live_bytes || blocks.size() > kMaxBlocksBySize) return arena;
  Arena other = place_by_size(blocks);
  return other.bytes < arena.bytes ? std::move(other) : std::move(arena);
}

}  // namespace spmdrun
