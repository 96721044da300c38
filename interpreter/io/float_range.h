// Which numbers a float type can hold.
#pragma once

#include <array>
#include <cfloat>
#include <cmath>
#include <cstddef>

#include "ops/ir/dtype.h"
#include "ops/ir/element.h"

namespace spmdrun {

constexpr double largest_finite(DType dtype) {
  if (dtype == DType::kF16) return 0x1.ffcp15;
  if (dtype == DType::kBF16) return 0x1.fep127;
  return dtype == DType::kF32 ? FLT_MAX : DBL_MAX;
}

// Whether a finite value becomes infinite in `dtype`. One just above the largest still rounds down to it.
inline bool overflows(double value, DType dtype) {
  if (!is_float(dtype) || !std::isfinite(value) || std::fabs(value) <= largest_finite(dtype)) return false;
  alignas(8) std::array<std::byte, 8> element{};
  store_element(dtype, element.data(), 0, value);
  return std::isinf(load_element<double>(dtype, element.data(), 0));
}

}  // namespace spmdrun
