#pragma once

#include <vector>

#include "ops/ir/value_ref.h"

namespace spmdrun {

// One of `sizes` may be -1. Each sharding moves to the dimension at which its blocks begin, or the reshape is refused.
ValueRef reshape(const ValueRef& x, const std::vector<Extent>& sizes);

}  // namespace spmdrun
