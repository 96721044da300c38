// The precompiled kernels. A body holds the arguments of one launch. Most also say what one thread does, given its
// number. The threads of a block body work together. No block reads what another block of its launch writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "ops/cuda/block_bodies.h"
#include "ops/cuda/element_bodies.h"
#include "ops/cuda/simple_bodies.h"
#include "ops/cuda/sum_bodies.h"
#include "ops/cuda/topk_bodies.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

using Body =
    WithSimpleBodies<ElementwiseBody<float>, ElementwiseBody<double>, ElementwiseBody<int64_t>, WideElementwiseBody,
                     TransposeBody, TakeBody, ScatterAddBody, SortedAddBody, ReduceBody, WideReduceBody, RowReduceBody,
                     ScanBody, BlockScanBody, CombineBody, OrderKeyBody, RankBody, SortTilesBody, MergeBody,
                     FindMovesBody, MakeMovesBody, SoftmaxBody<float>, SoftmaxBody<double>>;

template <class OneBody>
concept BlockBody = requires {
  OneBody::kThreads;
};

constexpr int kBlockThreads = 256;
// Enough to fill the largest GPU several times over. Beyond that, a thread takes several numbers in turn, except in a
// block body.
constexpr int64_t kMaxBlocks = 8192;

template <class OneBody>
constexpr int kMaxThreadsOf = kBlockThreads;
template <BlockBody OneBody>
constexpr int kMaxThreadsOf<OneBody> = OneBody::kThreads;

struct Grid {
  int64_t blocks = 1;
  int block_threads = kBlockThreads;
  int shared_bytes = 0;  // dynamic
};

struct Launch {
  int64_t threads = 0;
  Body body;
  int block_threads = kBlockThreads;

  Grid grid() const;
};

// A call of cuBLAS: out = alpha * a @ b, plus the old out if it `accumulates`.
struct Product {
  MatmulKernel matmul;
  DType out_dtype = matmul.dtype;  // or f32, for 16-bit operands
  int64_t out_leading = matmul.n;
  int64_t out_batch_stride = matmul.m * matmul.n;
  double alpha = 1;
  bool accumulates = false;
};

using Call = std::variant<Launch, Product>;

// A kernel's calls pass partial results through a scratch buffer, which is aligned to 256 bytes.
constexpr size_t kScratchBytes = size_t{128} << 20;

// The calls that compute `kernel`, to be run in order. Only attention has products among them. `wide` allows wide
// loads, which change no result.
std::vector<Call> plan_calls(const Kernel& kernel, std::span<std::byte> scratch, const FaultReporter& faults = {},
                             bool wide = true);
// An elementwise kernel is one launch.
Launch launch_of(ElementwiseKernel map, const FaultReporter& faults = {}, bool wide = true);

// For cudaLaunchKernel: the GPU function (body, int64_t threads) for Body's alternative `body_index`.
const void* entry_for(size_t body_index);

}  // namespace spmdrun::cuda
