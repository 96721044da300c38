// Which consecutive kernels may run as one. There are two kinds of group, and a plan has both for every back end:
//  - a loop group is elementwise kernels in which element i depends only on element i, so that one thread can take it
//    through all of them (XLA's loop fusion);
//  - a tile group is kernels cut into equally many tiles, such that all of them can run on one tile while it is in the
//    cache, and then on the next.
// Any run of consecutive kernels within a group is a group too. Fusion changes no bit of any result.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/ir/kernels.h"

namespace spmdrun {

// How a kernel is grouped with those launched just before it.
struct Fusion {
  enum Link : uint8_t {
    kAlone,         // it is in no group
    kStarts,        // a new group
    kJoinsInOrder,  // a tile group, if its tiles run one after another; otherwise it starts one
    kJoins,
  };
  Link loop = kAlone;
  Link tile = kAlone;
  int64_t tiles = 1;  // a tile group has the greatest common divisor of its kernels'
};

constexpr int kMaxTileGroup = 32;  // kernels

// Many kernels are a row of equal tiles, each of which gives the same bits alone as in the whole. This is 1 for a
// kernel that is not to be cut, which includes any that may fault.
int64_t tile_count(const Kernel& kernel);
// These take a kernel with several tiles. The first gives the kernel that computes tiles [first, first + count).
Kernel some_tiles(const Kernel& kernel, int64_t first, int64_t count);
int64_t largest_tensor_bytes(const Kernel& kernel);
// Whether it has several tiles, and a tensor too large to stay in the cache anyway.
bool is_worth_tiling(const Kernel& kernel);

// Where a kernel's tensors start in the rank's arena, in bytes.
struct ArenaOffsets {
  static constexpr int64_t kNone = -1;

  std::array<int64_t, 3> in = {kNone, kNone, kNone};
  int64_t out = 0;
  int64_t slack = 0;  // by which the first operand may start later, for a slice whose start only the run knows
};

// Groups kernels greedily, in the order of their launches. It runs after buffer assignment and tests dependences on
// ranges of the arena, since a buffer may take the place of one that an earlier kernel of the group still reads.
class Fuser {
 public:
  Fusion add(const Kernel& kernel, const ArenaOffsets& offsets);

 private:
  // A tensor of a loop group, as a function of the element's number.
  struct ElementAccess {
    int64_t start = 0;
    int64_t end = 0;
    DType dtype = DType::kF32;
    std::array<std::array<int64_t, 2>, kMaxKernelDims> dims{};  // (size, stride): the fewest, and the innermost first
    bool is_exact = true;
    bool writes = false;

    bool has_same_elements(const ElementAccess& other) const;
  };
  // Tile j of `tiles` reads, or writes, within the `extent` bytes from start + j * step.
  struct TileAccess {
    int64_t tiles = 0;
    int64_t start = 0;
    int64_t step = 0;
    int64_t extent = 0;
    bool writes = false;

    int64_t end_of_first(int64_t count) const { return start + (count - 1) * step + extent; }
    TileAccess joined_into(int64_t fewer) const;
    bool stays_ahead_of(const TileAccess& other) const;
  };
  struct TileGroup {
    int kernels = 0;
    int64_t tiles = 0;
    int64_t largest_bytes = 0;
    std::vector<TileAccess> accesses;
    size_t first_unordered = 0;  // the accesses since the last kJoinsInOrder
  };

  Fusion::Link add_to_loop_group(const Kernel& kernel, const ArenaOffsets& offsets);
  Fusion::Link add_to_tile_group(const Kernel& kernel, const ArenaOffsets& offsets);
  Fusion::Link link_to_tile_group(const std::vector<TileAccess>& accesses, int64_t tiles) const;

  int64_t loop_elements_ = 0;
  std::vector<ElementAccess> loop_accesses_;  // all different
  TileGroup tile_group_;
};

}  // namespace spmdrun
