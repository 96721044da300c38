#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

// Each node that a kernel keeps for later needs a node to read it, which reads three at most.
constexpr size_t kMaxUnfusedValues = kMaxFusedNodes * 2 / 3 + 2;

// A plain kernel for each node, for one piece of the tensors after another. Values pass through `scratch`, which must
// hold a row of each that is alive at one time. The kernels themselves need no scratch.
std::vector<Kernel> unfuse(const FusedKernel& kernel, std::span<std::byte> scratch);

}  // namespace spmdrun::cuda
