#include "interpreter/compiler/buffers.h"

#include <algorithm>
#include <utility>

#include "support/saturating.h"

namespace spmdrun {
namespace {

// Small buffers lie apart, where they waste little on alignment and cannot split the room that a large one needs.
constexpr int64_t kSmallestLarge = 1024;
constexpr int64_t kSmallGrain = 16;

}  // namespace

BufferId Buffers::add(int64_t bytes, int64_t misalignment) {
  buffers_.push_back({bytes, misalignment});
  return static_cast<BufferId>(buffers_.size()) - 1;
}

BufferId Buffers::owner(BufferId buffer) const {
  while (buffers_[buffer].shares != kNoBuffer) buffer = buffers_[buffer].shares;
  return buffer;
}

void Buffers::use(BufferId buffer, int64_t time) {
  const BufferId id = owner(buffer);
  Buffer& used = buffers_[id];
  if (used.first == kNever) used.first = used.last = time;
  for (auto loop = loops_.rbegin(); loop != loops_.rend() && loop->begin > used.last; ++loop) loop->kept.push_back(id);
  used.last = time;
}

void Buffers::allow_overwrite(BufferId buffer, BufferId other) {
  auto& allowed = buffers_[buffer].may_overwrite;
  *std::find(allowed.begin(), allowed.end() - 1, kNoBuffer) = other;
}

void Buffers::allow_overwrite_until(BufferId buffer, BufferId other, int64_t end) {
  if (buffers_[owner(other)].last != buffers_[buffer].first) return;
  allow_overwrite(buffer, other);
  buffers_[buffer].overwrites_until = end;
}

void Buffers::close_loop(int64_t time) {
  for (const BufferId id : loops_.back().kept) buffers_[id].last = time;
  loops_.pop_back();
}

bool Buffers::can_overwrite(const Buffer& buffer, BufferId other) const {
  return buffers_[other].last == std::max(buffer.first, buffer.overwrites_until) &&
         have_same_footprint(buffers_[other], buffer) &&
         std::any_of(buffer.may_overwrite.begin(), buffer.may_overwrite.end(),
                     [&](BufferId allowed) { return allowed != kNoBuffer && owner(allowed) == other; });
}

bool Buffers::try_to_share(BufferId carried, BufferId next) {
  Buffer& made = buffers_[owner(next)];
  if (made.first <= loops_.back().begin || !have_same_footprint(made, buffers_[carried])) return false;
  if (buffers_[carried].last >= made.first && !can_overwrite(made, carried)) return false;
  made.shares = carried;
  use(carried, made.last);
  return true;
}

int64_t Buffers::pack(std::vector<BufferId> chosen, int64_t grain, std::vector<int64_t>& offsets) const {
  std::stable_sort(chosen.begin(), chosen.end(),
                   [&](BufferId a, BufferId b) { return buffers_[a].first < buffers_[b].first; });
  // A buffer that is written over another carries on that one's block.
  std::vector<Block> blocks;
  std::vector<size_t> block_of(buffers_.size());
  for (const BufferId id : chosen) {
    const Buffer& buffer = buffers_[id];
    const auto* const reused = std::find_if(buffer.may_overwrite.begin(), buffer.may_overwrite.end(), [&](BufferId b) {
      return b != kNoBuffer && can_overwrite(buffer, owner(b));
    });
    block_of[id] = reused == buffer.may_overwrite.end() ? blocks.size() : block_of[owner(*reused)];
    const int64_t end = buffer.misalignment + buffer.bytes;
    if (block_of[id] == blocks.size()) blocks.push_back({(end + grain - 1) / grain * grain, buffer.first});
    blocks[block_of[id]].last = buffer.last;
  }
  const Arena arena = place_blocks(blocks);
  for (const BufferId id : chosen) offsets[id] = saturating_add(arena.offsets[block_of[id]], buffers_[id].misalignment);
  return arena.bytes;
}

Arena Buffers::assign_offsets() const {
  const auto count = static_cast<BufferId>(buffers_.size());
  std::vector<BufferId> large;
  std::vector<BufferId> small;
  for (BufferId id = 0; id < count; ++id) {
    const Buffer& buffer = buffers_[id];
    if (buffer.bytes == 0 || buffer.first == kNever || buffer.shares != kNoBuffer) continue;
    (buffer.bytes >= kSmallestLarge || keeps_misalignments_ ? large : small).push_back(id);
  }
  Arena arena{0, std::vector<int64_t>(count)};
  const int64_t large_bytes = pack(std::move(large), kArenaAlignment, arena.offsets);
  arena.bytes = saturating_add(large_bytes, pack(small, kSmallGrain, arena.offsets));
  for (const BufferId id : small) arena.offsets[id] = saturating_add(arena.offsets[id], large_bytes);
  for (BufferId id = 0; id < count; ++id) arena.offsets[id] = arena.offsets[owner(id)];
  return arena;
}

}  // namespace spmdrun
