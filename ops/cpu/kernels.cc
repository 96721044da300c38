#include "ops/cpu/kernels.h"

namespace spmdrun::cpu {

KernelFault run_kernel(const Kernel& kernel) {
  return std::visit([](const auto& chosen) { return run(chosen); }, kernel);
}

}  // namespace spmdrun::cpu
