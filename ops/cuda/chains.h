#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "ops/cuda/chain_body.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

// One launch that leaves memory as the first `step_count` of `kernels` would, taking as many as it can. Nothing if the
// first is no elementwise step in f32 arithmetic that a chain can take. Without `wide`, it moves single elements.
std::optional<ChainBody> chain_of(std::span<const Kernel> kernels, bool wide);

}  // namespace spmdrun::cuda
