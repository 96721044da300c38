// How the threads of a row work together: see row_order.h. Both nvcc and NVRTC compile this.
#pragma once

#include "ops/ir/elementwise_op.h"

namespace spmdrun::cuda {

constexpr int kWarpThreads = 32;

// `op` is kAdd, kMaximum or kMinimum.
template <class T>
__device__ __forceinline__ T joined(ElementwiseOp op, T a, T b) {
  if (op == ElementwiseOp::kAdd) return apply(ElementwiseOp::kAdd, a, b);
  return op == ElementwiseOp::kMaximum ? apply(ElementwiseOp::kMaximum, a, b) : apply(ElementwiseOp::kMinimum, a, b);
}

// The lanes of this warp that have this thread's row.
__device__ __forceinline__ unsigned lanes_of_row(int threads) {
  return threads >= kWarpThreads ? ~0U : ((1U << threads) - 1) << (threadIdx.x % kWarpThreads & -threads);
}

__device__ __forceinline__ void synchronize_row(int threads) {
  if (threads > kWarpThreads) {
    __syncthreads();
  } else if (threads > 1) {
    __syncwarp(lanes_of_row(threads));
  }
}

// Gives every thread of the row the same bits.
template <class T>
__device__ __forceinline__ T reduce_across_row(ElementwiseOp op, T total, int threads) {
  for (int distance = 1; distance < threads && distance < kWarpThreads; distance *= 2) {
    const T other = __shfl_xor_sync(lanes_of_row(threads), total, distance);
    // The maximum of -0 and 0 depends on their order, so both lanes take them in the same one.
    const bool swaps = op != ElementwiseOp::kAdd && (threadIdx.x & distance) != 0;
    total = joined(op, swaps ? other : total, swaps ? total : other);
  }
  if (threads <= kWarpThreads) return total;
  __shared__ T of_warps[kWarpThreads];
  if (threadIdx.x % kWarpThreads == 0) of_warps[threadIdx.x / kWarpThreads] = total;
  __syncthreads();
  total = of_warps[0];
  for (int warp = 1; warp < threads / kWarpThreads; ++warp) total = joined(op, total, of_warps[warp]);
  __syncthreads();
  return total;
}

}  // namespace spmdrun::cuda
