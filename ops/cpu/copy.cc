#include "ops/cpu/copy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

#include "ops/cpu/scratch.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

// Element offsets into the operand, and then the output.
using Offsets = std::array<int64_t, 2>;
constexpr int kOut = 1;
constexpr int64_t kSide = 16;

Offsets strides_along(const ElementwiseKernel& kernel, int dim) {
  return {kernel.operands[0].strides[dim], kernel.out_strides[dim]};
}

// Visits each index of the dimensions from `dim` up to, but not including, `end`.
template <class Visit>
void for_each_index(const ElementwiseKernel& kernel, int dim, int end, Offsets at, const Visit& visit) {
  if (dim >= end) return visit(at);
  const Offsets strides = strides_along(kernel, dim);
  for (int64_t i = 0; i < kernel.shape[dim]; ++i) {
    if (dim + 1 == end) {
      visit(at);
    } else {
      for_each_index(kernel, dim + 1, end, at, visit);
    }
    for (size_t k = 0; k < at.size(); ++k) at[k] += strides[k];
  }
}

bool only_moves_bytes(const ElementwiseKernel& kernel) {
  const ElementwiseOperand& from = kernel.operands[0];
  return kernel.formula == ElementwiseOp::kCopy && from.data != nullptr && from.dtype == kernel.out_dtype &&
         kernel.arithmetic == arithmetic_type(from.dtype) && kernel.ndim > 0;
}

void copy_rows(const ElementwiseKernel& kernel) {
  const DType dtype = kernel.out_dtype;
  const auto bytes = static_cast<size_t>(kernel.shape[kernel.ndim - 1] * byte_size(dtype));
  for_each_index(kernel, 0, kernel.ndim - 1, {}, [&](const Offsets& row) {
    std::memmove(element_at(kernel.out, dtype, row[kOut]), element_at(kernel.operands[0].data, dtype, row[0]), bytes);
  });
}

// Copies the last two dimensions in squares, so that a transpose uses all of each cache line that it fetches.
template <size_t kBytes>
void copy_squares(const ElementwiseKernel& kernel) {
  constexpr auto kSize = static_cast<int64_t>(kBytes);
  const int64_t rows = kernel.shape[kernel.ndim - 2];
  const int64_t columns = kernel.shape[kernel.ndim - 1];
  const Offsets down = strides_along(kernel, kernel.ndim - 2);
  const Offsets across = strides_along(kernel, kernel.ndim - 1);
  for_each_index(kernel, 0, kernel.ndim - 2, {}, [=, &kernel](const Offsets& at) {
    const std::byte* from = element_at(kernel.operands[0].data, kernel.out_dtype, at[0]);
    std::byte* to = element_at(kernel.out, kernel.out_dtype, at[kOut]);
    if constexpr (kBytes >= sizeof(float)) {
      using Word = std::conditional_t<kBytes == sizeof(float), float, double>;
      if (kernel.out_dtype == kDTypeOf<Word> && down[0] == 1 && across[kOut] == 1) {
        return load_transposed({kernel.out_dtype, from, across[0]}, columns, rows, reinterpret_cast<Word*>(to),
                               down[kOut]);
      }
    }
    for (int64_t top = 0; top < rows; top += kSide) {
      for (int64_t left = 0; left < columns; left += kSide) {
        for (int64_t i = top; i < std::min(top + kSide, rows); ++i) {
          for (int64_t j = left; j < std::min(left + kSide, columns); ++j) {
            std::memcpy(to + (i * down[kOut] + j * across[kOut]) * kSize, from + (i * down[0] + j * across[0]) * kSize,
                        kBytes);
          }
        }
      }
    }
  });
}

void move_bytes(const ElementwiseKernel& kernel) {
  const Offsets strides = strides_along(kernel, kernel.ndim - 1);
  if (strides[0] == 1 && strides[kOut] == 1) return copy_rows(kernel);
  const int size = byte_size(kernel.out_dtype);
  (size == 8 ? copy_squares<8> : size == 4 ? copy_squares<4> : size == 2 ? copy_squares<2> : copy_squares<1>)(kernel);
}

}  // namespace

bool copy_bytes(const ElementwiseKernel& kernel, Threads& threads) {
  if (!only_moves_bytes(kernel)) return false;
  const Offsets across = strides_along(kernel, kernel.ndim - 1);
  const bool has_whole_rows = across[0] == 1 && across[kOut] == 1;
  if (!has_whole_rows && (kernel.ndim < 2 || across[0] == 0)) return false;
  // Threads take slices of the outermost dimension, which must be thick enough for a transpose's squares.
  const int64_t thickness = !has_whole_rows && kernel.ndim == 2 ? kSide : 1;
  const int64_t slice = std::accumulate(kernel.shape + 1, kernel.shape + kernel.ndim, thickness, std::multiplies<>());
  const int64_t slices = ceil_div(kernel.shape[0], thickness);
  threads.share(slices, grain_for(slice), [&](int64_t first, int64_t end) {
    if (end - first == slices) return move_bytes(kernel);
    first *= thickness;
    ElementwiseKernel part = kernel;
    part.shape[0] = std::min(end * thickness, kernel.shape[0]) - first;
    part.operands[0].data =
        element_at(kernel.operands[0].data, kernel.out_dtype, first * kernel.operands[0].strides[0]);
    part.out = element_at(kernel.out, kernel.out_dtype, first * kernel.out_strides[0]);
    move_bytes(part);
  });
  return true;
}

}  // namespace spmdrun::cpu
