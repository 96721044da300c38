// Kernels work on tiles: short runs of elements, held in the arithmetic's type T (float, double or int64_t). So each
// loop is compiled for three types, not for every mix of element types. These functions fill and store them.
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

// A row-major matrix in memory.
template <class Void>
struct Rows {
  DType dtype;
  Void* data;
  int64_t stride;  // in elements, from one row to the next

  Rows from(int64_t row, int64_t column = 0) const {
    return {dtype, element_at(data, dtype, row * stride + column), stride};
  }
};
using InputRows = Rows<const void>;
using OutputRows = Rows<void>;

template <class T>
void load_rows(const InputRows& in, int64_t rows, int64_t columns, T* out, int64_t out_stride);
template <class T>
void store_rows(const T* values, int64_t stride, int64_t rows, int64_t columns, const OutputRows& out);
// The sizes are those of the matrix that is read. T is a float type, and no bit changes if it is the matrix's too.
template <class T>
void load_transposed(const InputRows& in, int64_t rows, int64_t columns, T* out, int64_t out_stride);

// Fills each row of `out` with one of `values`.
template <class T>
void repeat_in_rows(const T* values, int64_t rows, int64_t columns, T* out);
// from_bf16(to_bf16(value)), in a form whose vectors stay 32 bits wide.
[[gnu::always_inline]] inline float rounded_to_bf16(float value) {
  const auto bits = same_bits<uint32_t>(value);
  const uint32_t nearest = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
  return same_bits<float>(value != value ? 0x7fc00000 : nearest);
}
// Gives what storing each value as a 16-bit float would keep of it. `out` may be `values`.
void round_to_half(DType dtype, const float* values, int64_t count, float* out);
// Rounds to bf16, and joins each two rows into one of pairs, with the same stride. An odd row is joined with zeros.
void pair_rows_in_bf16(const float* values, int64_t stride, int64_t rows, int64_t columns, float* pairs);
// Whether a matrix of bf16 holds a subnormal number.
bool has_subnormal_bf16(const InputRows& in, int64_t rows, int64_t columns);

}  // namespace spmdrun::cpu
