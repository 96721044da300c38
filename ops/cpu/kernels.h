// The kernels of ops/ir/kernels.h, on the calling thread and the host's memory.
#pragma once

#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// The file that implements a kernel specializes this. A kernel without one fails to link.
template <class Chosen>
KernelFault run(const Chosen& kernel);

KernelFault run_kernel(const Kernel& kernel);

KernelFault run(const MatmulKernel& kernel);
// One of `shares` parts of the product, which different threads may compute at once.
void run_share(const MatmulKernel& kernel, int share, int shares);

}  // namespace spmdrun::cpu
