#include <doctest/doctest.h>

#include <random>

#include "interpreter/compiler/buffers.h"

namespace spmdrun {
namespace {

TEST_CASE("blocks that are needed together never overlap, however many they are") {
  std::mt19937_64 random(1);
  const auto below = [&](uint64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (const int count : {0, 1, 10, 300, 5000}) {
    std::vector<Block> blocks;
    for (int64_t i = 0; i < count; ++i) blocks.push_back({1 + below(100), i / 2, i / 2 + below(30)});
    const Arena arena = place_blocks(blocks);
    int overlaps = 0;
    for (int i = 0; i < count; ++i) {
      const int64_t end = arena.offsets[i] + blocks[i].bytes;
      CHECK(end <= arena.bytes);
      for (int j = i + 1; j < count && blocks[j].first <= blocks[i].last; ++j) {
        overlaps += arena.offsets[j] < end && arena.offsets[i] < arena.offsets[j] + blocks[j].bytes ? 1 : 0;
      }
    }
    CHECK(overlaps == 0);
  }
}

TEST_CASE("a gap that an allocator would leave is closed") {
  // In time order, the third block does not fit where the first was.
  CHECK(place_blocks({{10, 0, 1}, {10, 1, 3}, {20, 2, 3}}).bytes == 30);
}

}  // namespace
}  // namespace spmdrun
