#pragma once

#include <cstdint>

#include "ops/ir/element.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

// The first launch of a rank that met a KernelFault. It lives in device memory, and starts as zeros.
struct FaultRecord {
  unsigned long long launch = 0;  // the type that CUDA's atomics take
  unsigned long long index = 0;
  int64_t limit = 0;
  KernelFault::Kind kind = KernelFault::kNone;
  int32_t instruction = 0;
};

struct FaultReporter {
  FaultRecord* record = nullptr;
  unsigned long long launch = 0;  // never 0, and never the same twice
  int32_t instruction = 0;

  // Of several bad indices the greatest, as unsigned, is kept, so that the message does not depend on a race.
  SPMDRUN_ANYWHERE void report([[maybe_unused]] KernelFault::Kind kind, [[maybe_unused]] int64_t index = 0,
                               [[maybe_unused]] int64_t limit = 0) const {
#ifdef __CUDA_ARCH__
    const unsigned long long earlier = atomicCAS(&record->launch, 0ULL, launch);
    if (earlier == 0 || earlier == launch) atomicMax(&record->index, static_cast<unsigned long long>(index));
    if (earlier != 0) return;
    record->limit = limit;
    record->kind = kind;
    record->instruction = instruction;
#endif
  }
};

}  // namespace spmdrun::cuda
