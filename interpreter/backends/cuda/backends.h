// The two back ends that a CudaContext opens. Each keeps the pool alive.
#pragma once

#include <memory>
#include <span>

#include "interpreter/backends/cuda/device_pool.h"

namespace spmdrun::cuda {

// All the ranks, on as many of `gpus` as there are ranks.
std::unique_ptr<Backend> open_local_backend(const Mesh& mesh, std::span<const GpuInfo> gpus,
                                            std::shared_ptr<DevicePool> pool);
// This process's rank, on the GPU of its local rank. Every process calls it.
std::unique_ptr<Backend> open_process_backend(const Mesh& mesh, std::span<const GpuInfo> gpus,
                                              std::shared_ptr<DevicePool> pool, Peers& peers);

}  // namespace spmdrun::cuda
