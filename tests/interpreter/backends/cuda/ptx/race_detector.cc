#include "tests/interpreter/backends/cuda/ptx/race_detector.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace spmdrun::ptx {
namespace {

template <class Visit>
void for_each_lane(uint32_t lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

}  // namespace

void RaceDetector::begin_block(uint32_t threads) {
  ++block_;
  threads_ = threads;
  time_ = last_block_barrier_ = 0;
  shared_pages_.clear();
  warp_clocks_.clear();
}

void RaceDetector::note_warp_barrier(uint32_t warp, uint32_t lanes) {
  warp_clocks_.resize(threads_);
  ++time_;
  std::array<uint32_t, kWarpSize> joined{};
  for_each_lane(lanes, [&](uint32_t lane) {
    const auto& own = warp_clocks_[warp * kWarpSize + lane];
    for (uint32_t other = 0; other < kWarpSize; ++other) joined[other] = std::max(joined[other], own[other]);
    joined[lane] = time_;
  });
  for_each_lane(lanes, [&](uint32_t lane) { warp_clocks_[warp * kWarpSize + lane] = joined; });
}

void RaceDetector::Page::split_into(uint32_t bytes) {
  const uint32_t parts = granule / bytes;
  granule = bytes;
  for (std::vector<Accessors>& entries : by_access) {
    std::vector<Accessors> finer(entries.size() * parts);
    for (size_t i = 0; i < finer.size(); ++i) finer[i] = entries[i / parts];
    entries = std::move(finer);
  }
}

RaceDetector::Page& RaceDetector::global_page(uint64_t number) {
  CachedPage& cached = cache_[number % cache_.size()];
  if (cached.page != nullptr && cached.number == number) return *cached.page;
  Page& page = global_pages_[number];
  cached = {number, &page};
  return page;
}

bool RaceDetector::happened_before(const Accessors& earlier, uint32_t thread) const {
  if (earlier.block != block_) return earlier.block == kNoBlock;
  if (earlier.time < last_block_barrier_) return true;
  if (earlier.warp != thread / kWarpSize) return false;
  const uint32_t others = earlier.lanes & ~(1U << thread % kWarpSize);
  if (warp_clocks_.empty()) return others == 0;
  bool follows_all = true;
  for_each_lane(others, [&](uint32_t lane) { follows_all = follows_all && earlier.time < warp_clocks_[thread][lane]; });
  return follows_all;
}

// Whatever follows this access also follows those before it, so they need no entry of their own.
void RaceDetector::add(Accessors& accessors, uint32_t thread, int line) const {
  const uint32_t warp = thread / kWarpSize;
  if (happened_before(accessors, thread)) accessors = {block_, 0, 0, warp, static_cast<uint32_t>(line)};
  if (accessors.block != block_) accessors.block = kSeveralBlocks;
  if (accessors.warp != warp) accessors.warp = kSeveralWarps;
  accessors.lanes |= 1U << thread % kWarpSize;
  accessors.time = time_;
}

std::optional<RaceDetector::Conflict> RaceDetector::note_access(bool is_shared, uint32_t thread, int line,
                                                                PtxAccess access, uint64_t address, uint32_t size) {
  Page& page = is_shared ? shared_pages_[address / kPageBytes] : global_page(address / kPageBytes);
  if (size < page.granule) page.split_into(size);
  const int shift = std::countr_zero(page.granule);
  const uint32_t first = address % kPageBytes >> shift;
  const uint32_t end = first + (size >> shift);
  for (const PtxAccess other : {kPtxWrite, kPtxRead, kPtxAtomic}) {
    const std::vector<Accessors>& earlier = page.by_access[other];
    if (earlier.empty() || (other == access && access != kPtxWrite)) continue;
    for (uint32_t i = first; i < end; ++i) {
      if (!happened_before(earlier[i], thread))
        return Conflict{other, static_cast<int>(earlier[i].line), earlier[i].block != block_};
    }
  }
  std::vector<Accessors>& own = page.by_access[access];
  if (own.empty()) own.resize(kPageBytes >> shift);
  for (uint32_t i = first; i < end; ++i) add(own[i], thread, line);
  return std::nullopt;
}

}  // namespace spmdrun::ptx
