#include "ops/cuda/block_bodies.cuh"
#include "ops/cuda/launches.h"
#include "ops/cuda/softmax.cuh"

namespace spmdrun::cuda {
namespace {

// Without __grid_constant__, indexing a body's arrays would copy it into every thread's local memory.
template <class OneBody>
__global__ void __launch_bounds__(kMaxThreadsOf<OneBody>) run(const __grid_constant__ OneBody body, int64_t threads) {
  if constexpr (BlockBody<OneBody>) {
    run_block(body);
  } else {
    const int64_t stride = int64_t{gridDim.x} * blockDim.x;
    for (int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; thread < threads; thread += stride) {
      body(thread);
    }
  }
}

template <class... Bodies>
const void* entry_among(const std::variant<Bodies...>* /*list*/, size_t body_index) {
  const void* const entries[] = {reinterpret_cast<const void*>(&run<Bodies>)...};
  return entries[body_index];
}

}  // namespace

const void* entry_for(size_t body_index) { return entry_among(static_cast<const Body*>(nullptr), body_index); }

}  // namespace spmdrun::cuda
