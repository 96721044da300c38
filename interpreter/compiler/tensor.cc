#include "interpreter/compiler/tensor.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace spmdrun {

Tensor Tensor::row_major(Place place, DType dtype, Shape shape) {
  // The other sizes of an empty tensor may have a product that overflows.
  Shape strides = element_count(shape) == 0 ? Shape(shape.size(), 0) : row_major_strides(shape);
  return {place, dtype, std::move(shape), std::move(strides)};
}

bool Tensor::is_row_major() const {
  if (count() == 0) return true;
  int64_t expected = 1;
  for (int d = ndim() - 1; d >= 0; --d) {
    if (shape[d] != 1 && strides[d] != expected) return false;
    expected *= shape[d];
  }
  return true;
}

Tensor Tensor::permuted(const std::vector<int>& order) const {
  Tensor result = *this;
  for (size_t d = 0; d < order.size(); ++d) {
    result.shape[d] = shape[order[d]];
    result.strides[d] = strides[order[d]];
  }
  return result;
}

Tensor Tensor::expanded(const Shape& to) const {
  Tensor result{place, dtype, to, Shape(to.size(), 0)};
  for (int d = ndim() - 1, e = result.ndim() - 1; d >= 0 && e >= 0; --d, --e) {
    if (shape[d] != 1) result.strides[e] = strides[d];
  }
  return result;
}

Tensor Tensor::part(const Box& box) const {
  Tensor result{place, dtype, box.size, strides};
  for (int d = 0; d < ndim(); ++d) result.place.offset += box.offset[d] * strides[d] * byte_size(dtype);
  return result;
}

std::optional<Tensor> Tensor::reshaped(const Shape& to) const {
  if (is_row_major()) return row_major(place, dtype, to);
  // Each new dimension must lie within a run of old ones that step as one.
  Tensor result{place, dtype, to, Shape(to.size(), 0)};
  int old = ndim();
  int64_t left = 1;
  int64_t stride = 0;
  for (int d = result.ndim() - 1; d >= 0; --d) {
    while (left % to[d] != 0) {
      if (--old < 0) return std::nullopt;
      if (shape[old] == 1) continue;
      if (left == 1) stride = strides[old];
      if (strides[old] != stride * left) return std::nullopt;
      left *= shape[old];
    }
    result.strides[d] = stride;
    stride *= to[d];
    left /= to[d];
  }
  return result;
}

ElementwiseKernel elementwise_into(const Tensor& out, ElementwiseOp formula, DType arithmetic) {
  if (out.ndim() > kMaxKernelDims) throw std::logic_error("a tensor has more dimensions than a kernel takes");
  ElementwiseKernel kernel;
  kernel.formula = formula;
  kernel.arithmetic = arithmetic;
  kernel.ndim = out.ndim();
  kernel.out_dtype = out.dtype;
  std::ranges::copy(out.shape, kernel.shape);
  std::ranges::copy(out.strides, kernel.out_strides);
  return kernel;
}

void set_operand(ElementwiseKernel& kernel, int index, const Tensor& tensor) {
  ElementwiseOperand& operand = kernel.operands[index];
  operand.dtype = tensor.dtype;
  for (int d = tensor.ndim() - 1, e = kernel.ndim - 1; d >= 0 && e >= 0; --d, --e) {
    operand.strides[e] = tensor.shape[d] == 1 ? 0 : tensor.strides[d];
  }
}

}  // namespace spmdrun
