// Kernels that use what a block offers, for the tests of the emulator. None of them is shipped.
#pragma once

#include <cstdint>

// To the host, a kernel is a function whose address cudaLaunchKernel takes.
#ifdef __CUDACC__
#define SPMDRUN_KERNEL __global__ void
#else
#define SPMDRUN_KERNEL void
#endif

namespace spmdrun::samples {

// Each block's sum of an element for each thread, and then their total.
SPMDRUN_KERNEL sum_by_blocks(const float* in, float* sums, float* total);

// With square blocks, and as many elements of dynamic shared memory as a block has threads.
SPMDRUN_KERNEL transpose(const uint16_t* in, uint16_t* out);

struct WarpResults {
  uint32_t up, down, butterfly, indexed, in_half_warp;
  uint32_t ballot, any, all;
  uint32_t count, block_and, block_or;
  uint32_t neighbours;
};
// Threads from `active` on exit at once.
SPMDRUN_KERNEL warp_operations(WarpResults* results, uint32_t active);

struct Counters {
  int32_t least, greatest;
  uint32_t bits_and, bits_or, bits_xor, winners, lock, exchanged, previous_sum, in_shared;
  double sum;
};
SPMDRUN_KERNEL atomic_operations(Counters* counters);

struct Evaluation {
  uint64_t got, want, line;
};
// Executes single instructions on awkward operands. The list ends at an entry whose line is 0.
SPMDRUN_KERNEL corner_cases(Evaluation* list);

enum class Mistake : int32_t {
  kMisalignedGlobal,
  kMisalignedShared,
  kPastGlobal,
  kPastShared,
  kPastLocal,
  kTwoWriters,
  kWriterInAnotherBlock,
  kNoBlockBarrier,
  kNoBarrierAfterReads,
  kNoWarpBarrier,
  kWarpBarrierBetweenWarps,
  kWiderStore,
  kPlainAmongAtomics,
  kDivergentBarrier,
  kShuffleWithoutSelf,
  kTrap,
};
// For two blocks of 64 threads, and 256 words of memory. With `wrong` at 0 it does the same work rightly.
SPMDRUN_KERNEL plant(Mistake mistake, uint32_t wrong, uint32_t* memory);

}  // namespace spmdrun::samples
