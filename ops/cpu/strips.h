#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/cpu/scratch.h"
#include "ops/cpu/threads.h"
#include "ops/cpu/tiles.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// Calls work(outer, first, count) for strips of neighbouring lines, which are narrower than a tile if threads need
// that.
template <class Work>
void share_strips(const Lines& lines, Threads& threads, const Work& work) {
  if (lines.outer == 0 || lines.inner == 0) return;
  const int64_t even = round_up(ceil_div(lines.inner, ceil_div(threads.count(), lines.outer)), 64);
  const int64_t width = std::min({kTileLength, even, lines.inner});
  const int64_t strips = ceil_div(lines.inner, width);
  threads.share(lines.outer * strips, grain_for(lines.length * width), [&](int64_t item, int64_t end) {
    for (; item < end; ++item) {
      const int64_t first = item % strips * width;
      work(item / strips, first, std::min(width, lines.inner - first));
    }
  });
}

}  // namespace spmdrun::cpu
