#pragma once

#include "ops/cpu/threads.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// Runs a kernel that only moves bytes. False, with nothing done, for any other, or if tiles would be as fast.
bool copy_bytes(const ElementwiseKernel& kernel, Threads& threads);

}  // namespace spmdrun::cpu
