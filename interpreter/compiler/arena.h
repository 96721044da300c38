#pragma once

#include <cstdint>
#include <vector>

namespace spmdrun {

// Memory that is needed from one time to another, both included.
struct Block {
  int64_t bytes = 0;
  int64_t first = 0;
  int64_t last = 0;
};

struct Arena {
  int64_t bytes = 0;
  std::vector<int64_t> offsets;
};

// Blocks that are needed at the same time do not overlap. They must come in the order of `first`.
Arena place_blocks(const std::vector<Block>& blocks);

}  // namespace spmdrun
