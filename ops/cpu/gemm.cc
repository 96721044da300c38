#include "ops/cpu/gemm.h"

#include <algorithm>

#include "ops/cpu/microkernel.h"
#include "ops/cpu/scratch.h"

namespace spmdrun::cpu {
namespace {

// A block of b stays in the second-level cache, and one of a in the third. They are deep, so that few sums are stored.
constexpr int64_t kDepth = 1024;
constexpr int64_t kColumns = 64;
constexpr int64_t kRows = 176 * kMicrokernelRows;
constexpr int64_t kColumnsOfSums = 1024;
constexpr int64_t kLine = kCacheLineBytes / sizeof(float);

// The largest part, when `count` is cut as evenly as possible into multiples of `step` that are at most `limit`.
int64_t even_part(int64_t count, int64_t limit, int64_t step) {
  return rounded_up(divided_up(count, divided_up(count, limit)), step);
}

void pack_rows(const Factor& a, int64_t rows, int64_t depth, float* packed, int64_t stride) {
  if (a.transposed) return load_transposed(a.stored, depth, rows, packed, stride);
  load_rows(a.stored, rows, depth, packed, stride);
}

// Into strips of `width` columns. The last is padded with zeros.
void pack_strips(const Factor& b, int64_t depth, int64_t columns, int64_t width, float* packed) {
  if (columns % width != 0) std::fill_n(packed + columns / width * width * depth, width * depth, 0.0F);
  // It reads along a few stored rows at a time, which the processor prefetches.
  const int64_t band = b.transposed ? depth : 8;
  for (int64_t top = 0; top < depth; top += band) {
    for (int64_t left = 0; left < columns; left += width) {
      const InputRows from = b.from(top, left).stored;
      float* to = packed + left * depth + top * width;
      if (b.transposed) {
        load_transposed(from, std::min(width, columns - left), depth, to, width);
      } else {
        load_rows(from, std::min(band, depth - top), std::min(width, columns - left), to, width);
      }
    }
  }
}

}  // namespace

void multiply_in_blocks(const Product& product) {
  const Microkernel<float>& kernel = microkernel<float>();
  // Otherwise the sums are kept in scratch memory until they are complete.
  const bool sums_in_place = product.out.dtype == DType::kF32 && product.n % kernel.lanes == 0;
  const int64_t max_depth = even_part(product.k, kDepth, 1);
  const int64_t max_rows =
      even_part(product.m, sums_in_place && !product.a.transposed ? 4 * kRows : kRows, kMicrokernelRows);
  const bool keeps_sums = !sums_in_place && product.k > max_depth;
  const int64_t max_span = keeps_sums ? even_part(product.n, kColumnsOfSums, kernel.columns) : product.n;
  const int64_t max_columns = even_part(max_span, std::max(kColumns, 2 * kernel.columns), kernel.columns);
  const bool packs_a = product.a.transposed || product.a.stored.dtype != DType::kF32;
  // Padding keeps the rows in different sets of the cache.
  const int64_t a_stride = packs_a ? rounded_up(max_depth, kLine) + kLine : product.a.stored.stride;
  const int64_t sums_stride = sums_in_place ? product.out.stride : (keeps_sums ? max_span : max_columns) + kLine;

  float* packed_a = nullptr;
  float* packed_b = nullptr;
  float* own_sums = nullptr;
  divide_scratch([&](const auto& take) {
    take(packed_b, max_depth * max_columns);
    take(packed_a, packs_a ? max_rows * a_stride : 0);
    take(own_sums, sums_in_place ? 0 : max_rows * sums_stride);
  });

  const auto multiply_block = [&](int64_t top, int64_t rows, int64_t start, int64_t span) {
    for (int64_t done = 0; done < product.k; done += max_depth) {
      const int64_t depth = std::min(max_depth, product.k - done);
      const Factor a = product.a.from(top, done);
      if (packs_a) pack_rows(a, rows, depth, packed_a, a_stride);
      const float* const a_rows = packs_a ? packed_a : static_cast<const float*>(a.stored.data);
      for (int64_t left = 0; left < span; left += max_columns) {
        const int64_t columns = std::min(max_columns, span - left);
        const OutputRows out = product.out.from(top, start + left);
        float* const sums = sums_in_place ? static_cast<float*>(out.data) : own_sums + (keeps_sums ? left : 0);
        pack_strips(product.b.from(done, start + left), depth, columns, kernel.columns, packed_b);
        kernel.multiply({rows, rounded_up(columns, kernel.lanes), depth, a_rows, a_stride, 1, packed_b, kernel.columns,
                         depth * kernel.columns, sums, sums_stride, done > 0});
        if (!sums_in_place && done + depth == product.k) store_rows(sums, sums_stride, rows, columns, out);
      }
    }
  };
  for (int64_t top = 0; top < product.m; top += max_rows) {
    for (int64_t start = 0; start < product.n; start += max_span) {
      multiply_block(top, std::min(max_rows, product.m - top), start, std::min(max_span, product.n - start));
    }
  }
}

}  // namespace spmdrun::cpu
