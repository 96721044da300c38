// Attention as tiles of cuBLAS products around a softmax kernel.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/cuda/launches.h"

namespace spmdrun::cuda {

// The tiles are as large as `scratch` allows. Throws a Failure if it cannot hold even one row of each operand.
void plan_attention(const AttentionKernel& kernel, bool is_gradient, std::span<std::byte> scratch, bool wide,
                    std::vector<Call>& calls);

}  // namespace spmdrun::cuda
