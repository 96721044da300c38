#pragma once

#include <cstddef>
#include <memory>

#include "interpreter/backends/cuda/rank_device.h"
#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {

// With so little scratch, small tensors are cut into pieces as very large ones are.
constexpr size_t kSmallScratchBytes = size_t{64} << 10;

// A rank alone on GPU 0.
struct OneGpu {
  explicit OneGpu(size_t scratch_bytes = cuda::kScratchBytes) : gpu(0, Deadline::clock::now(), scratch_bytes) {}

  cuda::Gpu gpu;
  std::shared_ptr<cuda::FaultRecord> faults = cuda::allocate_fault_records(gpu, 1);
  cuda::RankDevice device{0, gpu, faults.get()};
};

}  // namespace spmdrun
