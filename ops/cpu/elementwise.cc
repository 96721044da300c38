#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/cpu/kernels.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

// Element offsets into the three operands, and then the output.
using Offsets = std::array<int64_t, 4>;
constexpr int kOut = 3;

Offsets strides_along(const ElementwiseKernel& kernel, int dim) {
  if (dim < 0) return {1, 1, 1, 1};
  const auto& operands = kernel.operands;
  return {operands[0].strides[dim], operands[1].strides[dim], operands[2].strides[dim], kernel.out_strides[dim]};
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

// A tile is a part of one row of the last two dimensions, or several whole rows if they are short.
template <class T>
class TiledLoop {
 public:
  explicit TiledLoop(const ElementwiseKernel& kernel)
      : kernel_(kernel),
        loop_(loop_for<T>(kernel.formula)),
        rows_(kernel.ndim < 2 ? 1 : kernel.shape[kernel.ndim - 2]),
        columns_(kernel.ndim < 1 ? 1 : kernel.shape[kernel.ndim - 1]),
        down_(strides_along(kernel, kernel.ndim - 2)),
        across_(strides_along(kernel, kernel.ndim - 1)) {
    for (int k = 0; k < operand_count(kernel.formula); ++k) {
      const ElementwiseOperand& operand = kernel.operands[k];
      if (operand.data != nullptr) continue;
      const T number = std::is_integral_v<T> ? static_cast<T>(operand.integer) : static_cast<T>(operand.real);
      convert_from(kDTypeOf<T>, &number, 0, std::min(rows_ * columns_, kTileLength), scratch_[k].data());
    }
  }

  KernelFault run() {
    const int64_t rows_in_a_tile = std::max<int64_t>(1, kTileLength / columns_);
    for_each_index(kernel_, 0, kernel_.ndim - 2, {}, [&](const Offsets& corner) {
      for (int64_t row = 0; row < rows_; row += rows_in_a_tile) {
        for (int64_t column = 0; column < columns_; column += kTileLength) {
          Offsets at = corner;
          for (size_t k = 0; k < at.size(); ++k) at[k] += row * down_[k] + column * across_[k];
          map_tile(at, std::min(rows_in_a_tile, rows_ - row), std::min(kTileLength, columns_ - column));
        }
      }
    });
    return fault_;
  }

 private:
  bool is_one_run(int k, int64_t rows) const { return rows == 1 || down_[k] == columns_ * across_[k]; }

  const T* load(int k, int64_t at, int64_t rows, int64_t columns) {
    const ElementwiseOperand& operand = kernel_.operands[k];
    T* scratch = scratch_[k].data();
    if (operand.data == nullptr) return scratch;
    const std::byte* from = element_at(operand.data, operand.dtype, at);
    if (is_one_run(k, rows) && across_[k] == 1 && operand.dtype == kDTypeOf<T>) return reinterpret_cast<const T*>(from);
    // What is broadcast may be there from the last tile.
    if (from == loaded_[k].from && rows * columns <= loaded_[k].count) return scratch;
    loaded_[k] = {from, rows * columns};
    if (is_one_run(k, rows)) return load_tile(operand.dtype, from, across_[k], rows * columns, scratch);
    for (int64_t row = 0; row < rows; ++row) {
      convert_from(operand.dtype, element_at(from, operand.dtype, row * down_[k]), across_[k], columns,
                   scratch + row * columns);
    }
    return scratch;
  }

  void map_tile(const Offsets& at, int64_t rows, int64_t columns) {
    const int64_t count = rows * columns;
    std::array<const T*, 3> in = {};
    for (int k = 0; k < operand_count(kernel_.formula); ++k) in[k] = load(k, at[k], rows, columns);
    if (divides_by_zero(kernel_.formula, T{0}) && std::find(in[1], in[1] + count, T{0}) != in[1] + count) {
      fault_.kind = KernelFault::kDivisionByZero;
    }
    const DType dtype = kernel_.out_dtype;
    void* out = element_at(kernel_.out, dtype, at[kOut]);
    if (dtype == kDTypeOf<T> && across_[kOut] == 1 && is_one_run(kOut, rows)) {
      return loop_(in[0], in[1], in[2], static_cast<T*>(out), count);
    }
    const T* values = kernel_.formula == ElementwiseOp::kCopy ? in[0] : scratch_[kOut].data();
    if (kernel_.formula != ElementwiseOp::kCopy) loop_(in[0], in[1], in[2], scratch_[kOut].data(), count);
    if (is_one_run(kOut, rows)) return convert_to(dtype, out, across_[kOut], count, values);
    for (int64_t row = 0; row < rows; ++row) {
      convert_to(dtype, element_at(out, dtype, row * down_[kOut]), across_[kOut], columns, values + row * columns);
    }
  }

  struct Loaded {
    const std::byte* from = nullptr;
    int64_t count = 0;
  };

  std::array<Tile<T>, 4> scratch_;
  std::array<Loaded, 3> loaded_;
  const ElementwiseKernel& kernel_;
  TileLoop<T> loop_;
  int64_t rows_;
  int64_t columns_;
  Offsets down_;
  Offsets across_;
  KernelFault fault_;
};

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
  constexpr int64_t kSide = 16;
  constexpr auto kSize = static_cast<int64_t>(kBytes);
  const int64_t rows = kernel.shape[kernel.ndim - 2];
  const int64_t columns = kernel.shape[kernel.ndim - 1];
  const Offsets down = strides_along(kernel, kernel.ndim - 2);
  const Offsets across = strides_along(kernel, kernel.ndim - 1);
  for_each_index(kernel, 0, kernel.ndim - 2, {}, [=, &kernel](const Offsets& at) {
    const std::byte* from = element_at(kernel.operands[0].data, kernel.out_dtype, at[0]);
    std::byte* to = element_at(kernel.out, kernel.out_dtype, at[kOut]);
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

// False if it has no faster way than the general one.
bool move_bytes(const ElementwiseKernel& kernel) {
  const Offsets strides = strides_along(kernel, kernel.ndim - 1);
  if (strides[0] == 1 && strides[kOut] == 1) {
    copy_rows(kernel);
    return true;
  }
  if (kernel.ndim < 2 || strides[0] == 0) return false;
  const int size = byte_size(kernel.out_dtype);
  (size == 8 ? copy_squares<8> : size == 4 ? copy_squares<4> : size == 2 ? copy_squares<2> : copy_squares<1>)(kernel);
  return true;
}

// Multiplying by its inverse then gives the same bits, and is faster.
bool divides_by_power_of_two(const ElementwiseKernel& kernel) {
  if (kernel.formula != ElementwiseOp::kDiv || kernel.operands[1].data != nullptr) return false;
  int exponent = 0;
  return std::frexp(kernel.operands[1].real, &exponent) == 0.5 && std::abs(exponent) < 100;
}

}  // namespace

template <>
KernelFault run(const ElementwiseKernel& kernel, Threads& threads) {
  if (divides_by_power_of_two(kernel)) {
    ElementwiseKernel product = kernel;
    product.formula = ElementwiseOp::kMul;
    product.operands[1].real = 1 / kernel.operands[1].real;
    return run(product, threads);
  }
  if (only_moves_bytes(kernel) && move_bytes(kernel)) return {};
  return with_arithmetic(kernel.arithmetic, [&](auto zero) { return TiledLoop<decltype(zero)>(kernel).run(); });
}

}  // namespace spmdrun::cpu
