#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tests/interpreter/backends/cuda/ptx/abi.h"

namespace spmdrun::ptx {

constexpr uint32_t kWarpSize = 32;

// Finds two accesses to one byte by different threads of a launch, of which one writes and not both are atomic, with no
// barrier between them. It goes by what the barriers promise (happens-before), so it finds a race whichever thread the
// emulator happened to run first. Nothing orders the threads of different blocks.
class RaceDetector {
 public:
  struct Conflict {
    PtxAccess access;
    int line;
    bool is_in_another_block;
  };

  // Blocks run one after another.
  void begin_block(uint32_t threads);
  void note_block_barrier() { last_block_barrier_ = ++time_; }
  void note_warp_barrier(uint32_t warp, uint32_t lanes);

  // `thread` counts within the block. `size` is a power of two, and `address` a multiple of it.
  std::optional<Conflict> note_access(bool is_shared, uint32_t thread, int line, PtxAccess access, uint64_t address,
                                      uint32_t size);

 private:
  static constexpr uint32_t kPageBytes = 256;
  static constexpr uint32_t kNoBlock = 0;
  static constexpr uint32_t kSeveralBlocks = UINT32_MAX;
  static constexpr uint32_t kSeveralWarps = 255;

  // The threads whose accesses of one kind no later one is known to follow: some lanes of a warp, or else anyone in a
  // block or in the grid.
  struct Accessors {
    uint32_t block = kNoBlock;
    uint32_t lanes = 0;
    uint32_t time = 0;  // of the latest
    uint32_t warp : 8 = 0;
    uint32_t line : 24 = 0;
  };

  // Shadow memory, with one entry for each `granule` bytes: the narrowest access to the page so far.
  struct Page {
    uint32_t granule = kPageBytes;
    std::array<std::vector<Accessors>, 3> by_access;

    void split_into(uint32_t bytes);
  };

  struct CachedPage {
    uint64_t number = 0;
    Page* page = nullptr;
  };

  Page& global_page(uint64_t number);
  bool happened_before(const Accessors& earlier, uint32_t thread) const;
  void add(Accessors& accessors, uint32_t thread, int line) const;

  std::unordered_map<uint64_t, Page> global_pages_;
  std::unordered_map<uint64_t, Page> shared_pages_;
  std::array<CachedPage, 61> cache_{};
  uint32_t block_ = kNoBlock;
  uint32_t threads_ = 0;
  uint32_t time_ = 0;  // counts the block's barriers of either kind
  uint32_t last_block_barrier_ = 0;
  // Vector clocks: for each thread, the time up to which it has synchronized with each lane of its warp. Empty until
  // the block's first warp barrier.
  std::vector<std::array<uint32_t, kWarpSize>> warp_clocks_;
};

}  // namespace spmdrun::ptx
