// A body is what one GPU thread does, given its number. No thread of a launch waits for another or reads what another
// writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "ops/cuda/element_bodies.h"
#include "ops/cuda/simple_bodies.h"
#include "ops/cuda/sum_bodies.h"
#include "ops/cuda/topk_bodies.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

using Body = WithSimpleBodies<ElementwiseBody<float>, ElementwiseBody<double>, ElementwiseBody<int64_t>, TakeBody,
                              ScatterAddBody, ReduceBody, ScanBody, CombineBody, SelectBody, MergeBody, WideReduceBody,
                              OrderKeyBody>;

constexpr int kBlockThreads = 256;
// Enough to fill the largest GPU several times over. Beyond that, a thread takes several numbers in turn.
constexpr int64_t kMaxBlocks = 8192;

struct Launch {
  int64_t threads = 0;
  Body body;
};

// A kernel's launches pass partial results back and forth between the two halves of a scratch buffer.
constexpr int64_t kScratchHalfElements = int64_t{1} << 20;
constexpr size_t kScratchBytes = 2 * kScratchHalfElements * sizeof(int64_t);

// The launches that compute `kernel`, to be run in order. `wide` allows wide loads, which change no result.
std::vector<Launch> plan_launches(const Kernel& kernel, std::byte* scratch, const FaultReporter& faults,
                                  bool wide = true);

// A launch first writes `value` to `word`, in the host's memory, which can still be read after the GPU has faulted.
struct Breadcrumb {
  volatile uint64_t* word = nullptr;
  uint64_t value = 0;
};

// For cudaLaunchKernel: the GPU function (body, int64_t threads, Breadcrumb) for Body's alternative `body_index`. Any
// grid will do.
const void* entry_for(size_t body_index);

}  // namespace spmdrun::cuda
