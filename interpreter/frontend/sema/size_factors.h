// A param that is size(..), and that keeps its value on one device, may not scale a tensor: a wrong factor would be
// the same in the reference, and no comparison could show it. These functions follow such numbers.
#pragma once

#include <string_view>
#include <vector>

#include "interpreter/frontend/sema/setup.h"
#include "ops/library/operation.h"

namespace spmdrun {

// While params are evaluated: the SizeFactor of a result that is still just size(..) or its reciprocal.
SizeFactor size_factor_in_params(std::string_view operation, const std::vector<Argument>& arguments);
// Notes in each such number of `value` the param that holds it.
Object through_param(const Object& value, Span name);

// In the ranks' steps: the SizeFactor of a result that has such a param as a factor. Refuses an operation that scales a
// tensor by one.
SizeFactor size_factor_in_steps(std::string_view operation, const std::vector<Argument>& arguments, const Setup& setup,
                                const Builder& builder);

}  // namespace spmdrun
