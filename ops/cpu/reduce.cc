// Reductions and running sums.
#include <algorithm>
#include <vector>

#include "ops/cpu/formulas.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/scratch.h"
#include "ops/cpu/strips.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

// Of at most a tile each.
template <class T>
void fold_short_lines(const ReduceKernel& kernel, int64_t first, int64_t end) {
  const Fold<T> fold = fold_for<T>(kernel.op);
  const int64_t length = kernel.lines.length;
  Tile<T> scratch;
  Tile<T> totals;
  for (const int64_t step = kTileLength / length; first < end; first += step) {
    const int64_t lines = std::min(step, end - first);
    const std::byte* in = element_at(kernel.in, kernel.dtype, first * length);
    fold(load_tile(kernel.dtype, in, 1, lines * length, scratch.data()), lines, length, totals.data());
    convert_to(kernel.out_dtype, element_at(kernel.out, kernel.out_dtype, first), 1, lines, totals.data());
  }
}

template <class T>
void fold_long_lines(const ReduceKernel& kernel, Threads& threads) {
  const Fold<T> fold = fold_for<T>(kernel.op);
  const Lines lines = kernel.lines;
  const int64_t tiles = ceil_div(lines.length, kTileLength);
  std::vector<T> folds(lines.outer * tiles);
  threads.share(lines.outer * tiles, grain_for(kTileLength), [&](int64_t item, int64_t end) {
    Tile<T> scratch;
    for (; item < end; ++item) {
      const int64_t start = item % tiles * kTileLength;
      const int64_t count = std::min(kTileLength, lines.length - start);
      const std::byte* in = element_at(kernel.in, kernel.dtype, item / tiles * lines.length + start);
      fold(load_tile(kernel.dtype, in, 1, count, scratch.data()), 1, count, &folds[item]);
    }
  });
  for (int64_t i = 0; i < lines.outer; ++i) {
    store_element(kernel.out_dtype, kernel.out, i, combine_folds(kernel.op, &folds[i * tiles], tiles));
  }
}

template <class T>
void reduce(const ReduceKernel& kernel, Threads& threads) {
  const Lines lines = kernel.lines;
  if (lines.length == 0) {
    const T identity = identity_of<T>(kernel.op, kernel.dtype);
    for (int64_t i = 0; i < lines.outer * lines.inner; ++i) store_element(kernel.out_dtype, kernel.out, i, identity);
    return;
  }
  if (lines.inner == 1) {
    if (lines.length > kTileLength) return fold_long_lines<T>(kernel, threads);
    return threads.share(lines.outer, grain_for(lines.length),
                         [&](int64_t first, int64_t end) { fold_short_lines<T>(kernel, first, end); });
  }
  const TileLoop<T> combine = loop_for<T>(formula_of(kernel.op));
  share_strips(lines, threads, [&](int64_t outer, int64_t first, int64_t count) {
    const auto row = [&](int64_t i) {
      return element_at(kernel.in, kernel.dtype, (outer * lines.length + i) * lines.inner + first);
    };
    Tile<T> scratch;
    const T* total = combine_rows(combine, kernel.dtype, row, 0, lines.length, count, scratch.data());
    convert_to(kernel.out_dtype, element_at(kernel.out, kernel.out_dtype, outer * lines.inner + first), 1, count,
               total);
  });
}

template <class T>
void scan_line(const ScanKernel& kernel, int64_t first, int64_t step) {
  T total = 0;
  for (int64_t i = 0, at = first; i < kernel.lines.length; ++i, at += step) {
    total = apply(ElementwiseOp::kAdd, total, load_element<T>(kernel.dtype, kernel.in, at));
    store_element(kernel.dtype, kernel.out, at, total);
  }
}

// Scans `count` neighbouring lines together.
template <class T>
void scan_lines(const ScanKernel& kernel, int64_t first, int64_t step, int64_t count) {
  const TileLoop<T> add = loop_for<T>(ElementwiseOp::kAdd);
  Tile<T> totals;
  Tile<T> scratch;
  std::fill_n(totals.begin(), count, T{0});
  for (int64_t i = 0, at = first; i < kernel.lines.length; ++i, at += step) {
    const T* row = load_tile(kernel.dtype, element_at(kernel.in, kernel.dtype, at), 1, count, scratch.data());
    add(totals.data(), row, nullptr, totals.data(), count);
    convert_to(kernel.dtype, element_at(kernel.out, kernel.dtype, at), 1, count, totals.data());
  }
}

template <class T>
void scan(const ScanKernel& kernel, Threads& threads) {
  const Lines lines = kernel.lines;
  const int64_t step = kernel.reverse ? -lines.inner : lines.inner;
  share_strips(lines, threads, [&](int64_t outer, int64_t first, int64_t count) {
    first += (outer * lines.length + (kernel.reverse ? lines.length - 1 : 0)) * lines.inner;
    if (lines.inner == 1) return scan_line<T>(kernel, first, step);
    scan_lines<T>(kernel, first, step, count);
  });
}

}  // namespace

template <>
KernelFault run(const ReduceKernel& kernel, Threads& threads) {
  with_arithmetic(kernel.dtype, [&](auto zero) { reduce<decltype(zero)>(kernel, threads); });
  return {};
}

template <>
KernelFault run(const ScanKernel& kernel, Threads& threads) {
  with_arithmetic(kernel.dtype, [&](auto zero) { scan<decltype(zero)>(kernel, threads); });
  return {};
}

}  // namespace spmdrun::cpu
