#pragma once

#include <string_view>

#include "ops/ir/host_tensor.h"
#include "ops/ir/input.h"

namespace spmdrun {

// The part `box` of a tensor of shape `whole`. Each `draw` is another random tensor of the same name.
HostTensor generate(const GeneratedTensor& recipe, std::string_view name, int draw, const Shape& whole, const Box& box,
                    DType dtype);

}  // namespace spmdrun
