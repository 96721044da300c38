#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "placement/shape.h"

namespace spmdrun {

// A rank's piece of a value, as it lies in a buffer. Reshaping, permuting and expanding only change the strides.
struct Tensor {
  Place place;
  DType dtype = DType::kF32;
  Shape shape;
  Shape strides;  // in elements

  static Tensor row_major(Place place, DType dtype, Shape shape);

  int ndim() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return element_count(shape); }
  int64_t bytes() const { return count() * byte_size(dtype); }
  bool is_row_major() const;

  Tensor permuted(const std::vector<int>& order) const;
  Tensor expanded(const Shape& to) const;
  Tensor part(const Box& box) const;
  // Nothing if that needs a copy.
  std::optional<Tensor> reshaped(const Shape& to) const;
};

// A kernel that writes `out`, with no operand set yet.
ElementwiseKernel elementwise_into(const Tensor& out, ElementwiseOp formula, DType arithmetic);
// `tensor` broadcasts to the kernel's shape.
void set_operand(ElementwiseKernel& kernel, int index, const Tensor& tensor);

}  // namespace spmdrun
