// What fused and attention kernels must give, computed in the plainest way.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/ops/cpu/random_kernels.h"

namespace spmdrun {

// Fills the outputs by one plain kernel for each node. `run` runs a kernel on the host's memory.
void run_unfused(RandomKernel<FusedKernel>& fused, const std::function<void(const Kernel&)>& run);

// These describe the first difference, and are empty if there is none. Any two NaNs are the same.
std::string first_different_bits(const std::vector<HostTensor>& got, const std::vector<HostTensor>& want);
// Of a kernel that has been run, from f64 arithmetic on its inputs, beyond what rounding explains.
std::string first_wrong_element(const RandomKernel<AttentionKernel>& attention);

}  // namespace spmdrun
