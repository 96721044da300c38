#include "ops/cpu/gemm.h"

#include <algorithm>
#include <cstring>

#include "ops/cpu/microkernel.h"
#include "ops/cpu/scratch.h"

namespace spmdrun::cpu {
namespace {

// A block of b stays in the second-level cache, and one of a in the third. They are deep, so that few sums are stored.
constexpr int64_t kDepth = 768;
constexpr int64_t kElementsOfB = 72 << 10;
constexpr int64_t kRows = 176 * kMicrokernelRows;
constexpr int64_t kColumnsOfSums = 1024;
constexpr int64_t kLine = kCacheLineBytes / sizeof(float);

// The largest part, when `count` is cut as evenly as possible into multiples of `step` that are at most `limit`.
int64_t even_part(int64_t count, int64_t limit, int64_t step) {
  return round_up(ceil_div(count, ceil_div(count, limit)), step);
}

// Into bands of the microkernel's rows, each of which stays transposed.
void pack_bands(const InputRows& stored, int64_t rows, int64_t depth, float* packed) {
  constexpr int64_t kHeight = 16;
  constexpr int64_t kWidth = 8 * kMicrokernelRows;
  Tile<float> patch;
  for (int64_t top = 0; top < depth; top += kHeight) {
    const int64_t height = std::min(kHeight, depth - top);
    for (int64_t left = 0; left < rows; left += kWidth) {
      const int64_t width = std::min(kWidth, rows - left);
      load_rows(stored.from(top, left), height, width, patch.data(), kWidth);
      for (int64_t band = 0; band < width; band += kMicrokernelRows) {
        float* to = packed + (left + band) * depth + top * kMicrokernelRows;
        for (int64_t i = 0; i < height; ++i) {
          std::memcpy(to + i * kMicrokernelRows, &patch[i * kWidth + band], kMicrokernelRows * sizeof(float));
        }
      }
    }
  }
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
  const int64_t max_columns =
      even_part(max_span, std::min(kElementsOfB / max_depth, kColumnsOfSums / 2), kernel.columns);
  const bool packs_a = product.a.transposed || product.a.stored.dtype != DType::kF32;
  // Padding keeps the rows in different sets of the cache.
  const int64_t a_stride = packs_a ? round_up(max_depth, kLine) + kLine : product.a.stored.stride;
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
      if (a.transposed) {
        pack_bands(a.stored, rows, depth, packed_a);
      } else if (packs_a) {
        load_rows(a.stored, rows, depth, packed_a, a_stride);
      }
      const float* const a_rows = packs_a ? packed_a : static_cast<const float*>(a.stored.data);
      for (int64_t left = 0; left < span; left += max_columns) {
        const int64_t columns = std::min(max_columns, span - left);
        const OutputRows out = product.out.from(top, start + left);
        float* const sums = sums_in_place ? static_cast<float*>(out.data) : own_sums + (keeps_sums ? left : 0);
        pack_strips(product.b.from(done, start + left), depth, columns, kernel.columns, packed_b);
        const int64_t band_stride = kMicrokernelRows * (a.transposed ? depth : a_stride);
        for (int64_t band = 0; band * kMicrokernelRows < rows; ++band) {
          kernel.multiply({std::min(kMicrokernelRows, rows - band * kMicrokernelRows), round_up(columns, kernel.lanes),
                           depth, a_rows + band * band_stride, a.transposed ? 1 : a_stride,
                           a.transposed ? kMicrokernelRows : 1, packed_b, kernel.columns, depth * kernel.columns,
                           sums + band * kMicrokernelRows * sums_stride, sums_stride, done > 0, band_stride});
        }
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

bool suits_one_block(const Product& product) {
  // The rows of b must share the first-level cache, and those of a the second.
  const int64_t b_stride = product.b.transposed ? product.n : product.b.stored.stride;
  const int64_t a_span = (product.a.transposed ? product.k : product.m) * product.a.stored.stride;
  return product.n % microkernel<float>().lanes == 0 && product.k * b_stride <= 8 << 10 && a_span <= 64 << 10;
}

void multiply_in_one_block(const Product& product) {
  const Microkernel<float>& kernel = microkernel<float>();
  const auto& [m, n, k, a, b, out] = product;
  const auto* b_rows = static_cast<const float*>(b.stored.data);
  if (b.transposed) {
    auto* const turned = reinterpret_cast<float*>(thread_scratch(k * n * int64_t{sizeof(float)}));
    load_transposed(b.stored, n, k, turned, n);
    b_rows = turned;
  }
  kernel.multiply({m, n, k, static_cast<const float*>(a.stored.data), a.transposed ? 1 : a.stored.stride,
                   a.transposed ? a.stored.stride : 1, b_rows, b.transposed ? n : b.stored.stride, kernel.columns,
                   static_cast<float*>(out.data), out.stride, false, 0});
}

}  // namespace spmdrun::cpu
