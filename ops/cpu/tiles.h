// Kernels work on tiles: short runs of elements, held in the arithmetic's type T (float, double or int64_t). So each
// loop is compiled for three types, not for every mix of element types.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "ops/ir/arithmetic.h"

namespace spmdrun::cpu {

constexpr int64_t kTileLength = 1024;

template <class T>
struct alignas(64) Tile : std::array<T, kTileLength> {};

template <class T>
constexpr DType kDTypeOf = std::is_integral_v<T> ? DType::kI64 : (sizeof(T) == 8 ? DType::kF64 : DType::kF32);

// Calls `work` with a zero of the type that `dtype` is computed in.
template <class Work>
auto with_arithmetic(DType dtype, const Work& work) {
  if (dtype == DType::kF64) return work(double{});
  return is_float(dtype) ? work(float{}) : work(int64_t{});
}

inline const std::byte* element_at(const void* data, DType dtype, int64_t index) {
  return static_cast<const std::byte*>(data) + index * byte_size(dtype);
}
inline std::byte* element_at(void* data, DType dtype, int64_t index) {
  return static_cast<std::byte*>(data) + index * byte_size(dtype);
}

template <class T>
void convert_from(DType dtype, const void* data, int64_t stride, int64_t count, T* out);
template <class T>
void convert_to(DType dtype, void* data, int64_t stride, int64_t count, const T* values);

// The elements where they lie if they need no converting, and otherwise in `scratch`.
template <class T>
const T* load_tile(DType dtype, const void* data, int64_t stride, int64_t count, T* scratch) {
  if (dtype == kDTypeOf<T> && stride == 1) return static_cast<const T*>(data);
  convert_from(dtype, data, stride, count, scratch);
  return scratch;
}

// `out` may be one of the operands. Those that the formula lacks are not read.
template <class T>
using TileLoop = void (*)(const T* a, const T* b, const T* c, T* out, int64_t count);
// The fastest that this processor can run.
template <class T>
TileLoop<T> loop_for(ElementwiseOp formula);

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
