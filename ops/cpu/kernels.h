// The kernels of ops/ir/kernels.h, on the host's memory.
#pragma once

#include "ops/cpu/threads.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// The file that implements a kernel specializes this. A kernel without one fails to link.
template <class Chosen>
KernelFault run(const Chosen& kernel, Threads& threads = Threads::alone());

KernelFault run_kernel(const Kernel& kernel, Threads& threads = Threads::alone());

}  // namespace spmdrun::cpu
