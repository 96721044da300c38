// Reads and writes a run of a strided tensor's elements, which are numbered in row-major order.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// The fewest dimensions that describe a tensor, with the innermost first. There are at least two.
struct Layout {
  void* data;
  DType dtype;
  int ndim;
  std::array<int64_t, kMaxKernelDims> sizes;
  std::array<int64_t, kMaxKernelDims> strides;

  bool is_one_run() const { return ndim == 2 && sizes[1] == 1; }
  bool is_contiguous() const { return is_one_run() && strides[0] == 1; }
  bool is_one_element() const { return is_one_run() && strides[0] == 0; }
  bool repeats_one_row(int64_t length) const { return ndim == 2 && sizes[0] == length && strides[1] == 0; }
};

Layout layout_of(const void* data, DType dtype, std::span<const int64_t> shape, const int64_t* strides);

// `count` is at most kTileLength.
template <class T>
void gather(const Layout& layout, int64_t first, int64_t count, T* out);
template <class T>
void scatter(const Layout& layout, int64_t first, int64_t count, const T* values);

}  // namespace spmdrun::cpu
