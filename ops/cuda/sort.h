// The launches of the kernels that sort.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/cuda/launches.h"

namespace spmdrun::cuda {

// Neither needs more scratch for a larger tensor, and 64 KiB will do.
void plan_topk(const TopKKernel& top, std::span<std::byte> scratch, std::vector<Call>& calls);
// Adds the entries to the table, which has been zeroed.
void plan_sorted_add(const ScatterAddKernel& scatter, std::span<std::byte> scratch, const FaultReporter& faults,
                     std::vector<Call>& calls);

}  // namespace spmdrun::cuda
