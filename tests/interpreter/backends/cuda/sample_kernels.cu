#include "tests/interpreter/backends/cuda/sample_kernels.h"

namespace spmdrun::samples {
namespace {

constexpr uint32_t kAllLanes = 0xffffffff;

// Not inlined, so that a thread also waits inside a call.
__device__ __noinline__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(kAllLanes, value, distance);
  return value;
}

}  // namespace

__global__ void sum_by_blocks(const float* in, float* sums, float* total) {
  __shared__ float of_warps[32];
  const float own = warp_sum(in[blockIdx.x * blockDim.x + threadIdx.x]);
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  const float sum = warp_sum(threadIdx.x < blockDim.x / 32 ? of_warps[threadIdx.x] : 0);
  if (threadIdx.x > 0) return;
  sums[blockIdx.x] = sum;
  atomicAdd(total, sum);
}

__global__ void transpose(const uint16_t* in, uint16_t* out) {
  extern __shared__ uint16_t tile[];
  const uint32_t side = blockDim.x;
  const uint32_t x = threadIdx.x;
  const uint32_t y = threadIdx.y;
  tile[y * side + x] = in[(blockIdx.y * side + y) * gridDim.x * side + blockIdx.x * side + x];
  __syncthreads();
  out[(blockIdx.x * side + y) * gridDim.y * side + blockIdx.y * side + x] = tile[x * side + y];
}

__global__ void warp_operations(WarpResults* results, uint32_t active) {
  __shared__ uint32_t mailboxes[128];
  const uint32_t i = threadIdx.x;
  if (i >= active) return;
  WarpResults& own = results[i];
  own.up = __shfl_up_sync(kAllLanes, i, 3, 8);
  own.down = __shfl_down_sync(kAllLanes, i, 3, 8);
  own.butterfly = __shfl_xor_sync(kAllLanes, i, 5);
  own.indexed = __shfl_sync(kAllLanes, i, 10, 8);
  own.in_half_warp = i % 32 < 16 ? __shfl_sync(0xffff, i, 1) : __shfl_sync(0xffff0000, i, 18);
  own.ballot = __ballot_sync(kAllLanes, i % 3 == 0);
  own.any = __any_sync(kAllLanes, i == 40);
  own.all = __all_sync(kAllLanes, i != 40);
  own.count = __syncthreads_count(i % 4 == 0);
  own.block_and = __syncthreads_and(i != 40) + 2 * __syncthreads_and(i < active);
  own.block_or = __syncthreads_or(i == 40) + 2 * __syncthreads_or(i >= active);
  mailboxes[i] = i;
  __syncwarp();
  own.neighbours = mailboxes[i ^ 1];
}

__global__ void atomic_operations(Counters* counters) {
  __shared__ uint32_t in_block;
  const int32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) in_block = 0;
  __syncthreads();
  atomicMin(&counters->least, i - 5);
  atomicMax(&counters->greatest, i - 5);
  atomicAnd(&counters->bits_and, i | 0x100);
  atomicOr(&counters->bits_or, i);
  atomicXor(&counters->bits_xor, i + 1);
  if (atomicCAS(&counters->lock, 0, i + 1) == 0) atomicAdd(&counters->winners, 1);
  atomicAdd(&counters->previous_sum, atomicExch(&counters->exchanged, i));
  atomicAdd(&counters->sum, 0.5);
  atomicAdd(&in_block, 2);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&counters->in_shared, in_block);
}

// The instructions leave their result in %0, a register of 32 or 64 bits.
#define EXPECT(Bits, constraint, instructions, want)       \
  {                                                        \
    Bits got;                                              \
    asm volatile("{" instructions ";}" : constraint(got)); \
    *list++ = {got, want, __LINE__};                       \
  }
#define EXPECT_32(instructions, want) EXPECT(uint32_t, "=r", instructions, want)
#define EXPECT_64(instructions, want) EXPECT(uint64_t, "=l", instructions, want)
#define EXPECT_PREDICATE(instruction, want) EXPECT_32(".reg .pred p;" instruction "; selp.u32 %0, 1, 0, p", want)

__global__ void corner_cases(Evaluation* list) {
  EXPECT_32("shl.b32 %0, 1, 32", 0)
  EXPECT_32("shr.s32 %0, -8, 70", 0xffffffff)
  EXPECT_32("shr.u32 %0, -8, 1", 0x7ffffffc)
  EXPECT_32("mul.hi.s32 %0, -2, 3", 0xffffffff)
  EXPECT_32("mul.hi.u32 %0, -2, 3", 2)
  EXPECT_64("mul.hi.u64 %0, -2, 3", 2)
  EXPECT_64("mul.wide.s32 %0, -2, 3", 0xfffffffffffffffa)
  EXPECT_64("mad.wide.u32 %0, -2, 3, 0x100000000", 0x3fffffffa)
  EXPECT_32("div.s32 %0, -7, 2", 0xfffffffd)
  EXPECT_32("rem.s32 %0, -7, 2", 0xffffffff)
  EXPECT_32("min.u32 %0, -1, 1", 1)
  EXPECT_32("min.s32 %0, -1, 1", 0xffffffff)
  EXPECT_32("add.cc.u32 %0, -1, 1; addc.u32 %0, %0, 5", 6)
  EXPECT_32("sub.cc.u32 %0, 0, 1; subc.cc.u32 %0, 0, 0; subc.u32 %0, 9, 2", 6)
  EXPECT_32("mad.lo.cc.u32 %0, -1, -1, -1; madc.hi.u32 %0, -1, 2, 0", 2)
  EXPECT_32("clz.b32 %0, 0", 32)
  EXPECT_32("clz.b64 %0, 5", 61)
  EXPECT_32("popc.b32 %0, -2", 31)
  EXPECT_32("bfi.b32 %0, 0xabc, 0x11111111, 24, 12", 0xbc111111)
  EXPECT_32("bfe.u32 %0, 0x12345678, 8, 12", 0x456)
  EXPECT_32("prmt.b32 %0, 0x83020100, 0x07060504, 0x1b43", 0x01ff0483)
  EXPECT_64("mov.b64 %0, {1, 2}", 0x200000001)
  EXPECT_32(".reg .b32 a; mov.b32 a, 0x1280; cvt.s32.s8 %0, a", 0xffffff80)
  EXPECT_32("fma.rm.f32 %0, 0f3F800000, 0f3F800000, 0fB0000000", 0x3f7fffff)
  EXPECT_32("fma.rn.f32 %0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000)
  EXPECT_32("add.rp.f32 %0, 0f3F800000, 0f30000000", 0x3f800001)
  EXPECT_32("div.rz.f32 %0, 0f3F800000, 0f40400000", 0x3eaaaaaa)
  EXPECT_32("div.rn.f32 %0, 0f3F800000, 0f40400000", 0x3eaaaaab)
  EXPECT_32("copysign.f32 %0, 0fBF800000, 0f40000000", 0xc0000000)
  EXPECT_32("max.f32 %0, 0f7FC00000, 0fBF800000", 0xbf800000)
  EXPECT_32("min.f32 %0, 0f00000000, 0f80000000", 0x80000000)
  EXPECT_32("ex2.approx.ftz.f32 %0, 0fC3020000", 0)
  EXPECT_32("cvt.sat.f32.f32 %0, 0f7FC00000", 0)
  EXPECT_32("cvt.rni.f32.f32 %0, 0f40200000", 0x40000000)
  EXPECT_32("cvt.rmi.s32.f32 %0, 0fBF000000", 0xffffffff)
  EXPECT_32("cvt.rzi.s32.f32 %0, 0f7F800000", 0x7fffffff)
  EXPECT_32("cvt.rzi.u32.f32 %0, 0fC0000000", 0)
  EXPECT_32("cvt.rzi.s32.f32 %0, 0f7FC00000", 0)
  EXPECT_64("cvt.rzi.s64.f32 %0, 0f7FC00000", 0x8000000000000000)
  EXPECT_32("cvt.rn.f32.s64 %0, 0x1000001000000001", 0x5d800001)
  EXPECT_32("cvt.rn.bf16x2.f32 %0, 0f3F808000, 0f3F818000", 0x3f803f82)
  EXPECT_32("cvt.rn.bf16x2.f32 %0, 0fFFC00000, 0f7F7FFFFF", 0x7fff7f80)
  EXPECT_32(".reg .b16 a, b; cvt.rn.f16.f32 a, 0f33C00000; cvt.rn.f16.f32 b, 0fC77FF000; mov.b32 %0, {a, b}",
            0xfc000002)
  EXPECT_32(".reg .b16 a; mov.b16 a, 0x8003; cvt.f32.f16 %0, a", 0xb4400000)
  EXPECT_PREDICATE("setp.ne.f32 p, 0f7FC00000, 0f00000000", 0)
  EXPECT_PREDICATE("setp.ltu.f32 p, 0f7FC00000, 0f00000000", 1)
  EXPECT_PREDICATE("setp.lt.u32 p, -1, 0", 0)
  EXPECT_PREDICATE("setp.lt.s32 p, -1, 0", 1)
  *list = {};
}

__global__ void plant(Mistake mistake, uint32_t wrong, uint32_t* memory) {
  __shared__ uint32_t shared[64];
  __shared__ uint32_t next_variable[64];
  const uint32_t i = threadIdx.x;
  const uint32_t in_grid = blockIdx.x * blockDim.x + i;
  uint32_t& own = memory[in_grid];
  shared[i] = next_variable[i] = i;
  if (mistake != Mistake::kNoBlockBarrier || !wrong) __syncthreads();
  switch (mistake) {
    case Mistake::kMisalignedGlobal:
      own = reinterpret_cast<const uint2*>(memory + 128 + wrong)->x *
            reinterpret_cast<const uint2*>(memory + 128 + wrong)->y;
      break;
    case Mistake::kMisalignedShared:
      own = *reinterpret_cast<const uint32_t*>(reinterpret_cast<const char*>(shared) + 2 * wrong);
      break;
    case Mistake::kPastGlobal:
      own = memory[128 + in_grid + wrong];
      break;
    case Mistake::kPastShared:
      own = shared[i + wrong] + next_variable[i ^ 1];
      break;
    case Mistake::kPastLocal: {
      volatile uint32_t local[8];
      for (uint32_t k = 0; k < 8; ++k) local[k] = k;
      own = local[i % 8 + wrong];
      break;
    }
    case Mistake::kTwoWriters:
      memory[in_grid | wrong] = i;
      break;
    case Mistake::kWriterInAnotherBlock:
      if (blockIdx.x == 0) own = i;
      __syncthreads();
      if (blockIdx.x == 1) own = memory[wrong ? i : in_grid] + 1;
      break;
    case Mistake::kNoBlockBarrier:
      own = shared[63 - i];
      break;
    case Mistake::kNoBarrierAfterReads:
      // The writer is also the last to read, so a detector that kept only the last reader would miss this.
      own = shared[0];
      if (!wrong) __syncthreads();
      if (i == 63) shared[0] = 1;
      break;
    case Mistake::kNoWarpBarrier:
    case Mistake::kWarpBarrierBetweenWarps:
      shared[i] = in_grid;
      if (mistake != Mistake::kNoWarpBarrier || !wrong) __syncwarp();
      own = shared[i ^ (mistake == Mistake::kWarpBarrierBetweenWarps && wrong ? 32 : 1)];
      break;
    case Mistake::kWiderStore:
      if (in_grid == 0) memory[0] = 1;
      if (in_grid == 1) reinterpret_cast<uint8_t*>(memory)[4 - wrong] = 1;
      break;
    case Mistake::kPlainAmongAtomics:
      atomicAdd(memory + 128, 1);
      own = memory[129 - wrong];
      break;
    case Mistake::kDivergentBarrier:
      if (wrong && i == 5) __syncwarp();
      __syncthreads();
      break;
    case Mistake::kShuffleWithoutSelf:
      own = __shfl_sync(kAllLanes - wrong, i, 1);
      break;
    case Mistake::kTrap:
      if (wrong) __trap();
      break;
  }
}

}  // namespace spmdrun::samples
