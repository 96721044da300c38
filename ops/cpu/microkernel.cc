#include "ops/cpu/microkernel.h"

#include "ops/cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/microkernel.cc"
#include <hwy/foreach_target.h>
// This comes after, since it is read again for each target.
#include "ops/cpu/functions_inl.h"

HWY_BEFORE_NAMESPACE();
namespace spmdrun::cpu::HWY_NAMESPACE {
namespace {

// With kMicrokernelRows, a tile takes three quarters of the registers. The compiler makes vectors of single lanes.
constexpr int kTileVectors = HWY_TARGET == HWY_SCALAR ? 8 : HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;

template <class T, bool kPairs>
HWY_INLINE Vector<T> multiply_add(Vector<T> a, Vector<T> b, Vector<T> sum) {
  if constexpr (kPairs) {
#if HWY_TARGET == HWY_AVX3
    // This version of Highway has no target with the instruction.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    const hn::ScalableTag<T> d;
    const hn::RebindToUnsigned<decltype(d)> bits;
    const Vector<T> upper = hn::BitCast(d, hn::Set(bits, 0xffff0000));
    return hn::MulAdd(hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(bits, a))),
                      hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(bits, b))),
                      hn::MulAdd(hn::And(a, upper), hn::And(b, upper), sum));
#endif
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

template <class T, bool kPairs, int kRows, int kVectors>
HWY_INLINE void multiply_tile(const SmallProduct<T>& product, const T* a, const T* b, T* c, int64_t ahead) {
  const hn::ScalableTag<T> d;
  const int64_t a_row_stride = product.a_row_stride;
  const int64_t a_column_stride = product.a_column_stride;
  const int64_t b_row_stride = product.b_row_stride;
  const int64_t c_row_stride = product.c_row_stride;
  Vector<T> sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    __builtin_prefetch(c + i * c_row_stride, 1);
    __builtin_prefetch(c + i * c_row_stride + kVectors * kLanes<T> - 1, 1);
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
  }
#pragma GCC unroll 2
  for (int64_t left = product.k; left > 0; --left, a += a_column_stride, b += b_row_stride) {
    __builtin_prefetch(a + ahead, 0, 2);
    Vector<T> row[kVectors];
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) row[j] = load(b + j * kLanes<T>);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vector<T> factor = hn::Set(d, a[i * a_row_stride]);
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) sums[i][j] = multiply_add<T, kPairs>(factor, row[j], sums[i][j]);
    }
  }
  const bool adds = product.adds;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, c += c_row_stride) {
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j)
      store(adds ? sums[i][j] + load(c + j * kLanes<T>) : sums[i][j], c + j * kLanes<T>);
  }
}

template <class T, bool kPairs, int kRows>
HWY_NOINLINE void multiply_band(const SmallProduct<T>& product, int64_t top) {
  constexpr int64_t kColumns = kTileVectors * kLanes<T>;
  const T* a = product.a + top * product.a_row_stride;
  T* c = product.c + top * product.c_row_stride;
  const int64_t strips = product.n / kColumns;
  for (int64_t strip = 0; strip < strips; ++strip) {
    const int64_t ahead = product.a_lookahead + strip % kMicrokernelRows * product.a_row_stride;
    multiply_tile<T, kPairs, kRows, kTileVectors>(product, a, product.b + strip * product.b_strip_stride,
                                                  c + strip * kColumns, ahead);
  }
  for (int64_t left = 0; strips * kColumns + left < product.n;) {
    const T* b = product.b + strips * product.b_strip_stride + left;
    if (kTileVectors > 2 && strips * kColumns + left + 2 * kLanes<T> <= product.n) {
      multiply_tile<T, kPairs, kRows, 2>(product, a, b, c + strips * kColumns + left, 0);
      left += 2 * kLanes<T>;
    } else {
      multiply_tile<T, kPairs, kRows, 1>(product, a, b, c + strips * kColumns + left, 0);
      left += kLanes<T>;
    }
  }
}

template <class T, bool kPairs>
void multiply_small(const SmallProduct<T>& product) {
  int64_t top = 0;
  if constexpr (!kPairs || HWY_TARGET == HWY_AVX3) {
    // A band of fewer than four rows cannot keep the multipliers busy, so the last eight rows make two of four.
    for (; product.m - top >= kMicrokernelRows && product.m - top != 8; top += kMicrokernelRows) {
      multiply_band<T, kPairs, kMicrokernelRows>(product, top);
    }
    for (; product.m - top >= 4; top += 4) multiply_band<T, kPairs, 4>(product, top);
  }
  for (; top < product.m; ++top) multiply_band<T, kPairs, 1>(product, top);
}

template <class T>
Microkernel<T> describe_microkernel() {
  return {kLanes<T>, kTileVectors * kLanes<T>, multiply_small<T, false>, multiply_small<T, sizeof(T) == 4>};
}

}  // namespace
}  // namespace spmdrun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdrun::cpu {

template <class T>
const Microkernel<T>& microkernel() {
  static const Microkernel<T> kWidest = SPMDRUN_WIDEST(describe_microkernel<T>)();
  return kWidest;
}

template const Microkernel<float>& microkernel();
template const Microkernel<double>& microkernel();

}  // namespace spmdrun::cpu
#endif
