// Which values a gradient can flow through.
#pragma once

#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// The values to which the gradient of `value` is handed. `per_rank` honours `grad=none`.
std::vector<ValueId> gradient_sources(const Builder& builder, ValueId value, bool per_rank);

// The values on some path from a target to the loss, in the order of their making. Throws MustUnroll if a path
// crosses a loop, and leaves a note for check_gradients_stay_inside() if one may.
std::vector<ValueId> values_between(Builder& builder, const std::vector<ValueId>& targets, ValueId loss, bool per_rank);

}  // namespace spmdrun
