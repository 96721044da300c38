// The kernels of ops/ir/kernels.h, on the calling thread and the host's memory.
#pragma once

#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

KernelFault run(const ElementwiseKernel& kernel);
KernelFault run(const IotaKernel& kernel);
KernelFault run(const ReduceKernel& kernel);
KernelFault run(const MatmulKernel& kernel);
KernelFault run(const TakeKernel& kernel);
KernelFault run(const ScatterAddKernel& kernel);
KernelFault run(const ScanKernel& kernel);
KernelFault run(const TopKKernel& kernel);

inline KernelFault run_kernel(const Kernel& kernel) {
  return std::visit([](const auto& chosen) { return run(chosen); }, kernel);
}

// One of `shares` parts of the product, which different threads may compute at once.
void run_share(const MatmulKernel& kernel, int share, int shares);

}  // namespace spmdrun::cpu
