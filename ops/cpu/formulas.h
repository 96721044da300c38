// The loops that apply a formula to tiles, or reduce them. Each is the fastest that this processor can run.
#pragma once

#include <cstdint>

#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {

// An operand whose elements are all the same need hold only this many. It is a whole number of any processor's vectors.
constexpr int64_t kUniformLength = 16;

// `out` may be one of the operands, unless that is uniform. Those that the formula lacks are not read.
template <class T>
struct TileLoop {
  void (*function)(const T* a, const T* b, const T* c, T* out, int64_t count, int uniform);

  // Bit k of `uniform` says that operand k is.
  void operator()(const T* a, const T* b, const T* c, T* out, int64_t count, int uniform = 0) const {
    function(a, b, c, out, count, uniform);
  }
};
template <class T>
TileLoop<T> loop_for(ElementwiseOp formula);

// Reduces each of `rows` rows of 1 to kTileLength elements, in an order that is the same on every processor.
template <class T>
using Fold = void (*)(const T* values, int64_t rows, int64_t length, T* out);
template <class T>
Fold<T> fold_for(ReduceOp op);

// A longer row is folded a tile at a time, and this combines those results pairwise.
template <class T>
T combine_folds(ReduceOp op, const T* folds, int64_t count) {
  if (count == 1) return folds[0];
  const int64_t half = (count + 1) / 2;
  const T left = combine_folds(op, folds, half);
  const T right = combine_folds(op, folds + half, count - half);
  if (op == ReduceOp::kSum) return apply(ElementwiseOp::kAdd, left, right);
  return op == ReduceOp::kMax ? apply(ElementwiseOp::kMaximum, left, right)
                              : apply(ElementwiseOp::kMinimum, left, right);
}

// Combines rows [first, last) of `count` elements, always in the same pairwise order. `row` gives a row's address.
// The outcome is at the returned address, which is `out` unless there is one row.
template <class T, class Row>
const T* combine_rows(TileLoop<T> combine, DType dtype, const Row& row, int64_t first, int64_t last, int64_t count,
                      T* out) {
  if (last - first == 1) return load_tile(dtype, row(first), 1, count, out);
  const int64_t middle = first + (last - first + 1) / 2;
  Tile<T> scratch;
  const T* left = combine_rows(combine, dtype, row, first, middle, count, out);
  const T* right = combine_rows(combine, dtype, row, middle, last, count, scratch.data());
  combine(left, right, nullptr, out, count);
  return out;
}

}  // namespace spmdrun::cpu
