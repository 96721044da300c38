#pragma once

#include <optional>
#include <span>

#include "ops/cuda/chain_body.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

// One launch for the first `step_count` kernels of a loop group (see interpreter/compiler/fusion.h), as many as a body
// can take. Nothing if it cannot take the first. Without `wide`, it moves single elements.
std::optional<ChainBody> chain_of(std::span<const Kernel> kernels, bool wide);

}  // namespace spmdrun::cuda
