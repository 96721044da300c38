// Reductions and running sums.
#include <algorithm>

#include "ops/cpu/kernels.h"
#include "ops/cpu/tiles.h"
#include "ops/cpu/wide.h"

namespace spmdrun::cpu {
namespace {

// What apply() gives, in a form that needs no branch on which operand is larger.
template <ElementwiseOp kFormula, class T>
[[gnu::always_inline]] inline T combined(T a, T b) {
  if constexpr (kFormula == ElementwiseOp::kAdd) return apply(kFormula, a, b);
  const T extreme = kFormula == ElementwiseOp::kMaximum ? (a > b ? a : b) : (a < b ? a : b);
  return a != a ? a : extreme;
}

// Keeps many running totals, which is both faster and more exact than one. `count` is at least 1.
template <class T, ElementwiseOp kFormula>
[[gnu::always_inline]] inline T fold_tile(const T* values, int64_t count) {
  constexpr int64_t kLanes = 32;
  T total = values[0];
  int64_t done = 1;
  if (count >= kLanes) {
    std::array<T, kLanes> lanes;
#pragma omp simd
    for (int64_t i = 0; i < kLanes; ++i) lanes[i] = values[i];
    for (done = kLanes; done + kLanes <= count; done += kLanes) {
#pragma omp simd
      for (int64_t i = 0; i < kLanes; ++i) lanes[i] = combined<kFormula>(lanes[i], values[done + i]);
    }
    for (int64_t half = kLanes / 2; half > 0; half /= 2) {
#pragma omp simd
      for (int64_t i = 0; i < half; ++i) lanes[i] = combined<kFormula>(lanes[i], lanes[i + half]);
    }
    total = lanes[0];
  }
  for (; done < count; ++done) total = combined<kFormula>(total, values[done]);
  return total;
}

template <class T>
using Fold = T (*)(const T*, int64_t);

template <class T>
Fold<T> fold_for(ReduceOp op) {
  if (op == ReduceOp::kSum) return Widths<fold_tile<T, ElementwiseOp::kAdd>>::widest();
  return op == ReduceOp::kMax ? Widths<fold_tile<T, ElementwiseOp::kMaximum>>::widest()
                              : Widths<fold_tile<T, ElementwiseOp::kMinimum>>::widest();
}

template <class T>
T fold_line(const ReduceKernel& kernel, Fold<T> fold, int64_t first, int64_t count, Tile<T>& scratch) {
  if (count <= kTileLength) {
    return fold(load_tile(kernel.dtype, element_at(kernel.in, kernel.dtype, first), 1, count, scratch.data()), count);
  }
  const int64_t half = (count / 2 + kTileLength - 1) / kTileLength * kTileLength;
  const std::array<T, 2> halves = {fold_line(kernel, fold, first, half, scratch),
                                   fold_line(kernel, fold, first + half, count - half, scratch)};
  return fold(halves.data(), 2);
}

template <class T>
void reduce(const ReduceKernel& kernel) {
  const Lines lines = kernel.lines;
  if (lines.length == 0) {
    const T identity = identity_of<T>(kernel.op, kernel.dtype);
    for (int64_t i = 0; i < lines.outer * lines.inner; ++i) store_element(kernel.out_dtype, kernel.out, i, identity);
    return;
  }
  Tile<T> scratch;
  if (lines.inner == 1) {
    const Fold<T> fold = fold_for<T>(kernel.op);
    for (int64_t i = 0; i < lines.outer; ++i) {
      store_element(kernel.out_dtype, kernel.out, i, fold_line(kernel, fold, i * lines.length, lines.length, scratch));
    }
    return;
  }
  const TileLoop<T> combine = loop_for<T>(formula_of(kernel.op));
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (int64_t start = 0; start < lines.inner; start += kTileLength) {
      const int64_t count = std::min(kTileLength, lines.inner - start);
      const auto row = [&](int64_t i) {
        return element_at(kernel.in, kernel.dtype, (outer * lines.length + i) * lines.inner + start);
      };
      const T* total = combine_rows(combine, kernel.dtype, row, 0, lines.length, count, scratch.data());
      std::byte* out = element_at(kernel.out, kernel.out_dtype, outer * lines.inner + start);
      convert_to(kernel.out_dtype, out, 1, count, total);
    }
  }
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
void scan(const ScanKernel& kernel) {
  const Lines lines = kernel.lines;
  const int64_t step = kernel.reverse ? -lines.inner : lines.inner;
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    const int64_t first = (outer * lines.length + (kernel.reverse ? lines.length - 1 : 0)) * lines.inner;
    if (lines.inner == 1) {
      scan_line<T>(kernel, first, step);
      continue;
    }
    for (int64_t start = 0; start < lines.inner; start += kTileLength) {
      scan_lines<T>(kernel, first + start, step, std::min(kTileLength, lines.inner - start));
    }
  }
}

}  // namespace

template <>
KernelFault run(const ReduceKernel& kernel, Threads& /*threads*/) {
  with_arithmetic(kernel.dtype, [&](auto zero) { reduce<decltype(zero)>(kernel); });
  return {};
}

template <>
KernelFault run(const ScanKernel& kernel, Threads& /*threads*/) {
  with_arithmetic(kernel.dtype, [&](auto zero) { scan<decltype(zero)>(kernel); });
  return {};
}

}  // namespace spmdrun::cpu
