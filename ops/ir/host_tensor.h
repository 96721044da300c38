#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "ops/ir/dtype.h"
#include "placement/shape.h"

namespace spmdrun {

// Row-major, in the host's memory.
struct HostTensor {
  DType dtype = DType::kF32;
  Shape shape;
  std::vector<std::byte> bytes;

  static HostTensor zeros(DType dtype, Shape shape) {
    const auto size = static_cast<size_t>(element_count(shape) * byte_size(dtype));
    return {dtype, std::move(shape), std::vector<std::byte>(size)};
  }
};

// One value, rank by rank. A rank that does not hold it has nothing.
using Pieces = std::vector<std::optional<HostTensor>>;

}  // namespace spmdrun
