// The loops between attention's products. They work on row-major tiles with a row for each key and a column for each
// query. So each query has a lane, and no reduction crosses lanes. `width` is a whole number of vectors.
#pragma once

#include <cstdint>

#include "ops/ir/dtype.h"

namespace spmdrun::cpu {

constexpr int64_t kMaxSoftmaxWidth = 64;

// Of a running softmax: a number for each query.
template <class T>
struct SoftmaxState {
  T* maxima;       // of the scores so far; at first -inf
  T* sums;         // of exp(score - maximum)
  T* corrections;  // the factors by which the last tile's maxima shrank the earlier weights
};

template <class T>
struct SoftmaxLoops {
  // Multiplies by `scale`, and adds `addends` unless they are null. It rounds to `rounding` before and after each step.
  void (*finish_scores)(T* scores, int64_t count, T scale, const T* addends, DType rounding);
  // Sets the elements whose row is past their column's `last_rows`.
  void (*fill_later_keys)(T* tile, int64_t keys, int64_t width, const T* last_rows, T value);
  // Turns scores into exp(score * scale - maximum).
  void (*exponentiate)(T* scores, int64_t keys, int64_t width, T scale, const SoftmaxState<T>& state);
  void (*scale_columns)(T* tile, int64_t rows, int64_t width, const T* factors);
  // Corrects each of `totals`, and adds the dot product of its columns of a and b.
  void (*add_column_dots)(const T* a, const T* b, int64_t keys, int64_t width, const T* corrections, T* totals);
  // Normalises weights that were made under `old_maxima`, and turns their gradients into those of the unscaled scores.
  // `means` has the mean of each query's gradients, by weight.
  void (*differentiate)(T* weights, T* gradients, int64_t keys, int64_t width, const T* old_maxima, const T* maxima,
                        const T* inverse_sums, const T* means, T scale);
  // Of a matrix of any width. It is NaN if any element is.
  T (*largest_magnitude)(const T* values, int64_t rows, int64_t columns, int64_t stride);
};

// T is float or double.
template <class T>
const SoftmaxLoops<T>& softmax_loops();

}  // namespace spmdrun::cpu
