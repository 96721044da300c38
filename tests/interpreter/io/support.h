#pragma once

#include <doctest/doctest.h>

#include <vector>

#include "ops/ir/element.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun {

template <class T = double>
std::vector<T> values_of(const HostTensor& tensor) {
  std::vector<T> values(element_count(tensor.shape));
  REQUIRE(tensor.bytes.size() == values.size() * byte_size(tensor.dtype));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = load_element<T>(tensor.dtype, tensor.bytes.data(), static_cast<int64_t>(i));
  }
  return values;
}

inline HostTensor tensor_of(DType dtype, const Shape& shape, const std::vector<double>& values) {
  HostTensor tensor = HostTensor::zeros(dtype, shape);
  for (int64_t i = 0; i < element_count(shape); ++i) store_element(dtype, tensor.bytes.data(), i, values.at(i));
  return tensor;
}

// For each element of the box, the sum of its indices in the whole times `strides`.
inline std::vector<double> positions_in(const Box& box, const Shape& strides) {
  std::vector<double> positions = {0};
  for (size_t d = 0; d < strides.size(); ++d) {
    std::vector<double> next;
    for (const double outer : positions) {
      for (int64_t i = 0; i < box.size[d]; ++i)
        next.push_back(outer + static_cast<double>((box.offset[d] + i) * strides[d]));
    }
    positions.swap(next);
  }
  return positions;
}

}  // namespace spmdrun
