// The PTX instructions that C has no operator for. Translated kernels include this, and nothing else does.
#pragma once

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/interpreter/backends/cuda/ptx/abi.h"

#define PTX_INLINE static inline __attribute__((always_inline))

PTX_INLINE float f32_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

PTX_INLINE double f64_from_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// A GPU's f32 arithmetic gives this one NaN, whatever went in.
PTX_INLINE uint32_t f32_to_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7fffffff : bits;
}

PTX_INLINE uint64_t f64_to_bits(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// A kernel reads its parameters far more often than anything else, so a right access makes no call.
PTX_INLINE const void* read_parameter(PtxThread* thread, int line, uint64_t address, uint32_t size) {
  const uint64_t offset = address - (uint64_t)thread->parameters.begin;
  if (offset < thread->parameters.size && size <= thread->parameters.size - offset && offset % size == 0) {
    return (const void*)address;
  }
  return ptx_access(thread, line, kPtxParam, kPtxRead, address, size);
}

// A GPU does not trap on a division by zero. Its result is unspecified.
PTX_INLINE uint64_t div_u(uint64_t a, uint64_t b) { return b == 0 ? UINT64_MAX : a / b; }
PTX_INLINE uint64_t rem_u(uint64_t a, uint64_t b) { return b == 0 ? UINT64_MAX : a % b; }
PTX_INLINE int64_t div_s(int64_t a, int64_t b) { return b == 0 ? -1 : b == -1 ? -a : a / b; }
PTX_INLINE int64_t rem_s(int64_t a, int64_t b) { return b == 0 ? -1 : b == -1 ? 0 : a % b; }
PTX_INLINE uint64_t min_u(uint64_t a, uint64_t b) { return a < b ? a : b; }
PTX_INLINE uint64_t max_u(uint64_t a, uint64_t b) { return a > b ? a : b; }
PTX_INLINE int64_t min_s(int64_t a, int64_t b) { return a < b ? a : b; }
PTX_INLINE int64_t max_s(int64_t a, int64_t b) { return a > b ? a : b; }
PTX_INLINE int64_t abs_s(int64_t a) { return a < 0 ? -a : a; }

// A shift by the width or more shifts every bit out.
PTX_INLINE uint64_t shl_u(uint64_t a, uint64_t by) { return by < 64 ? a << by : 0; }
PTX_INLINE uint64_t shr_u(uint64_t a, uint64_t by) { return by < 64 ? a >> by : 0; }
PTX_INLINE int64_t shr_s(int64_t a, uint64_t by) { return a >> min_u(by, 63); }

PTX_INLINE int clz(uint64_t a) { return a == 0 ? 64 : __builtin_clzll(a); }
PTX_INLINE int popc(uint64_t a) { return __builtin_popcountll(a); }

PTX_INLINE uint64_t bfi(uint64_t field, uint64_t into, uint64_t position, uint64_t length) {
  const uint64_t mask = shl_u(shl_u(1, length) - 1, position);
  return (into & ~mask) | (shl_u(field, position) & mask);
}

// Each four bits of `selectors` choose a byte of b and a. The top one asks for that byte's sign in all eight bits.
PTX_INLINE uint64_t prmt(uint64_t a, uint64_t b, uint64_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint64_t byte = (b << 32 | a) >> (selectors & 7) * 8 & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << i * 8;
  }
  return result;
}

// These drop a NaN, and put -0 below +0.
PTX_INLINE double min_f(double a, double b) { return isnan(b) || a < b || (a == b && signbit(a)) ? a : b; }
PTX_INLINE double max_f(double a, double b) { return isnan(b) || a > b || (a == b && signbit(b)) ? a : b; }

PTX_INLINE int64_t saturate_s(double whole, int bits, uint64_t if_nan) {
  const int64_t greatest = INT64_MAX >> (64 - bits);
  if (isnan(whole)) return (int64_t)if_nan;
  return whole >= (double)greatest ? greatest : whole <= (double)~greatest ? ~greatest : (int64_t)whole;
}

PTX_INLINE uint64_t saturate_u(double whole, int bits, uint64_t if_nan) {
  const uint64_t greatest = UINT64_MAX >> (64 - bits);
  if (isnan(whole)) return if_nan;
  return whole >= (double)greatest ? greatest : whole <= 0 ? 0 : (uint64_t)whole;
}

// These round to nearest even, and give one NaN. They share no code with the product's, which they check.
static inline uint32_t bf16_of(float a) {
  const uint32_t kept = f32_to_bits(a) >> 16;
  const uint32_t dropped = f32_to_bits(a) & 0xffff;
  return isnan(a) ? 0x7fff : kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2 == 1));
}

static inline uint32_t f16_of(float a) {
  if (isnan(a)) return 0x7fff;
  const uint32_t sign = signbit(a) ? 0x8000 : 0;
  if (fabsf(a) >= 65520) return sign | 0x7c00;
  const int exponent = fabsf(a) < 0x1p-14F ? -14 : ilogbf(a);
  return sign | (((exponent + 14) << 10) + (uint32_t)rintf(ldexpf(fabsf(a), 10 - exponent)));
}

static inline float value_of_f16(uint32_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  if (exponent == 31) return fraction != 0 ? NAN : bits >> 15 ? -INFINITY : INFINITY;
  const float size = exponent == 0 ? ldexpf(fraction, -24) : ldexpf(fraction + 1024, exponent - 25);
  return bits >> 15 ? -size : size;
}

PTX_INLINE float flush_subnormal(float a) { return fabsf(a) < FLT_MIN ? copysignf(0, a) : a; }

// The manual bounds the error of an approximation, and does not give its bits. These are as exact as the host is.
PTX_INLINE float ex2_approx_ftz_f32(float a) { return flush_subnormal(exp2f(flush_subnormal(a))); }
PTX_INLINE float rcp_approx_ftz_f32(float a) { return flush_subnormal(1 / flush_subnormal(a)); }
PTX_INLINE float div_approx_f32(float a, float b) { return fabsf(b) > 0x1p126F ? a * copysignf(0, b) : a / b; }

// It reads and writes only the upper half of a double.
PTX_INLINE double rcp_approx_ftz_f64(double a) {
  const uint64_t upper = UINT64_MAX << 32;
  if (isnan(a)) return f64_from_bits(UINT64_MAX >> 1 & upper);
  const double result = 1 / (fabs(a) < DBL_MIN ? copysign(0, a) : f64_from_bits(f64_to_bits(a) & upper));
  return fabs(result) < DBL_MIN ? copysign(0, result) : f64_from_bits(f64_to_bits(result) & upper);
}

typedef enum { kShuffleUp, kShuffleDown, kShuffleBfly, kShuffleIdx } ShuffleMode;

// The lane that a shuffle reads, or -1 if that is outside this lane's segment of the warp. `limits` holds the last lane
// of a segment (for kShuffleUp, the first) in bits 0 to 4, and the bits that number the segments in bits 8 to 12.
PTX_INLINE int source_lane(ShuffleMode mode, int lane, uint64_t operand, uint64_t limits) {
  const int b = operand & 31;
  const int segment_bits = limits >> 8 & 31;
  const int first = lane & segment_bits;
  const int limit = first | (limits & 31 & ~segment_bits);
  if (mode == kShuffleUp) return lane - b >= limit ? lane - b : -1;
  const int source = mode == kShuffleDown ? lane + b : mode == kShuffleBfly ? lane ^ b : first | (b & ~segment_bits);
  return source <= limit ? source : -1;
}
