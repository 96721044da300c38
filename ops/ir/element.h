// Reads and writes one element of any type, on the host and on a GPU alike.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "ops/ir/dtype.h"

namespace spmdrun {

template <class To, class From>
SPMDRUN_ANYWHERE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

SPMDRUN_ANYWHERE float from_bf16(uint16_t bits) { return same_bits<float>(uint32_t{bits} << 16); }

#ifdef __CUDA_ARCH__
// A GPU has instructions for these. The one for a pair of bf16 is the faster, and leaves `high` where an f32 has it.
SPMDRUN_ANYWHERE uint32_t to_bf16_pair(float high, float low) {
  uint32_t bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

SPMDRUN_ANYWHERE uint16_t to_bf16(float value) { return static_cast<uint16_t>(to_bf16_pair(0, value)); }

SPMDRUN_ANYWHERE float from_f16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

SPMDRUN_ANYWHERE uint16_t to_f16(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
SPMDRUN_ANYWHERE uint16_t to_bf16(float value) {
  const auto bits = same_bits<uint32_t>(value);
  if (value != value) return 0x7fc0;
  return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

SPMDRUN_ANYWHERE float from_f16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t rest = bits & 0x7fffU;
  if (rest >= 0x7c00) return same_bits<float>(sign | 0x7f800000 | (rest & 0x3ff) << 13);
  if (rest < 0x400) return same_bits<float>(sign | same_bits<uint32_t>(static_cast<float>(rest) * 0x1p-24F));
  return same_bits<float>(sign | ((rest << 13) + (112U << 23)));
}

SPMDRUN_ANYWHERE uint16_t to_f16(float value) {
  const uint32_t sign = (same_bits<uint32_t>(value) >> 16) & 0x8000;
  const uint32_t rest = same_bits<uint32_t>(value) & 0x7fffffff;
  if (rest >= 143U << 23) return static_cast<uint16_t>(sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00));
  // Adding 0.5 rounds a subnormal to its place in the low bits.
  if (rest < 113U << 23)
    return static_cast<uint16_t>(sign | (same_bits<uint32_t>(same_bits<float>(rest) + 0.5F) & 0x7ff));
  return static_cast<uint16_t>(sign | (rest - (112U << 23) + 0xfff + ((rest >> 13) & 1)) >> 13);
}
#endif

// An e5m2 is the upper byte of an f16.
SPMDRUN_ANYWHERE float from_f8e5m2(uint8_t bits) { return from_f16(static_cast<uint16_t>(bits << 8)); }

// With its fields where an f16 has them, an e4m3 is 2^8 times too small, since the two biases are 7 and 15.
SPMDRUN_ANYWHERE float from_f8e4m3(uint8_t bits) {
  const uint32_t rest = bits & 0x7fU;
  return 256 * from_f16(static_cast<uint16_t>((bits & 0x80U) << 8 | (rest == 0x7f ? 0x7e00 : rest << 7)));
}

// `kMaxCode` is what an overflow gives: the code of infinity, or of the largest value if there is no infinity.
template <int kFractionBits, uint32_t kMaxCode>
SPMDRUN_ANYWHERE uint8_t to_float8(float value) {
  constexpr uint32_t kBias = (1U << (6 - kFractionBits)) - 1;
  constexpr uint32_t kDropped = 23 - kFractionBits;
  // The f32 whose last place is worth the least subnormal. Adding it rounds a subnormal to its code in the low bits.
  constexpr uint32_t kAligner = (128 - kBias + kDropped) << 23;
  const uint32_t sign = (same_bits<uint32_t>(value) >> 24) & 0x80;
  const uint32_t rest = same_bits<uint32_t>(value) & 0x7fffffff;
  const uint32_t code =
      rest < (128 - kBias) << 23
          ? same_bits<uint32_t>(same_bits<float>(rest) + same_bits<float>(kAligner)) - kAligner
          : (rest - ((127 - kBias) << 23) + (1U << (kDropped - 1)) - 1 + ((rest >> kDropped) & 1)) >> kDropped;
  const uint32_t limited = code < kMaxCode ? code : kMaxCode;
  return static_cast<uint8_t>(sign | (rest > 0x7f800000 ? 0x7f : limited));
}

// Truncates. C++ leaves NaN and overflow undefined, and processors differ, so here they give 0 and the nearest end.
template <class To, class From>
SPMDRUN_ANYWHERE To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (value != value) return 0;
    if (value >= From(0x1p63)) return static_cast<To>(INT64_MAX);
    return static_cast<To>(value <= From(-0x1p63) ? INT64_MIN : static_cast<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

// The C++ type that holds one element. A float narrower than f32 is held as its bits.
template <DType kType, class Bits = std::tuple_element_t<std::countr_zero(unsigned{byte_size(kType)}),
                                                         std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>>
using Storage =
    std::conditional_t<is_float(kType) && sizeof(Bits) >= sizeof(float),
                       std::conditional_t<sizeof(Bits) == sizeof(float), float, double>,
                       std::conditional_t<info_of(kType).kind == DTypeInfo::kSigned, std::make_signed_t<Bits>, Bits>>;

// In all that follows, T is float, double or int64_t.
template <class T, DType kType>
SPMDRUN_ANYWHERE T load_as(const void* data, int64_t i) {
  const Storage<kType> element = static_cast<const Storage<kType>*>(data)[i];
  if constexpr (kType == DType::kBF16) {
    return convert<T>(from_bf16(element));
  } else if constexpr (kType == DType::kF16) {
    return convert<T>(from_f16(element));
  } else if constexpr (kType == DType::kF8E4M3) {
    return convert<T>(from_f8e4m3(element));
  } else if constexpr (kType == DType::kF8E5M2) {
    return convert<T>(from_f8e5m2(element));
  } else {
    static_assert(is_float(kType) == std::is_floating_point_v<Storage<kType>>, "this float type needs a conversion");
    return convert<T>(element);
  }
}

// Floats round to nearest even, and integers wrap.
template <DType kType, class T>
SPMDRUN_ANYWHERE void store_as(void* data, int64_t i, T value) {
  Storage<kType>& element = static_cast<Storage<kType>*>(data)[i];
  if constexpr (kType == DType::kBF16) {
    element = to_bf16(convert<float>(value));
  } else if constexpr (kType == DType::kF16) {
    element = to_f16(convert<float>(value));
  } else if constexpr (kType == DType::kF8E4M3) {
    element = to_float8<3, 0x7e>(convert<float>(value));
  } else if constexpr (kType == DType::kF8E5M2) {
    element = to_float8<2, 0x7c>(convert<float>(value));
  } else {
    element = kType == DType::kBool ? Storage<kType>(value != 0) : convert<Storage<kType>>(value);
  }
}

template <class T>
SPMDRUN_ANYWHERE T load_element(DType type, const void* data, int64_t i) {
  return visit_dtype(
      type, [=](auto constant) __attribute__((always_inline)) { return load_as<T, constant.value>(data, i); });
}

template <class T>
SPMDRUN_ANYWHERE void store_element(DType type, void* data, int64_t i, T value) {
  visit_dtype(
      type, [=](auto constant) __attribute__((always_inline)) { store_as<constant.value>(data, i, value); });
}

// What storing `value` in `type` keeps of it.
template <class T>
T as_stored(DType type, T value) {
  return visit_dtype(type, [=](auto constant) {
    Storage<constant.value> element;
    store_as<constant.value>(&element, 0, value);
    return load_as<T, constant.value>(&element, 0);
  });
}

#ifndef __CUDACC_RTC__
// Whether `value` is too large for a float type, so that it becomes infinite or saturates. One just above the largest
// still rounds down to it. An infinity fits in every type that has one.
inline bool overflows(double value, DType type) {
  if (!saturates(type)) return is_float(type) && std::isfinite(value) && std::isinf(as_stored(type, value));
  // Halving changes no digit, and brings the value that would follow the largest into the range.
  return std::fabs(as_stored(type, value / 2)) > largest_finite(type) / 2;
}
#endif

}  // namespace spmdrun
