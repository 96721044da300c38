#include "ops/cpu/kernels.h"

#include <variant>

namespace spmdrun::cpu {

KernelFault run_kernel(const Kernel& kernel, Threads& threads) {
  return std::visit([&](const auto& chosen) { return run(chosen, threads); }, kernel);
}

}  // namespace spmdrun::cpu
