// Which numbers a float type can hold.
#pragma once

#include <cmath>

#include "ops/ir/element.h"

namespace spmdrun {

// Whether a finite value becomes infinite in `dtype`. One just above the largest still rounds down to it.
inline bool overflows(double value, DType dtype) {
  return is_float(dtype) && std::isfinite(value) && std::isinf(as_stored(dtype, value));
}

}  // namespace spmdrun
