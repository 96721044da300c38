// Reads and writes one element of any type, on the host and on a GPU alike.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "ops/ir/dtype.h"

#ifdef __CUDACC__
#define SPMDRUN_ANYWHERE __host__ __device__ __forceinline__
#else
#define SPMDRUN_ANYWHERE [[gnu::always_inline]] inline
#endif

namespace spmdrun {

template <class To, class From>
SPMDRUN_ANYWHERE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

SPMDRUN_ANYWHERE float from_bf16(uint16_t bits) { return same_bits<float>(uint32_t{bits} << 16); }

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

// T is float, double or int64_t.
template <class T>
SPMDRUN_ANYWHERE T load_element(DType type, const void* data, int64_t i) {
  switch (type) {
    case DType::kF64:
      return convert<T>(static_cast<const double*>(data)[i]);
    case DType::kF32:
      return convert<T>(static_cast<const float*>(data)[i]);
    case DType::kBF16:
      return convert<T>(from_bf16(static_cast<const uint16_t*>(data)[i]));
    case DType::kF16:
      return convert<T>(from_f16(static_cast<const uint16_t*>(data)[i]));
    case DType::kI64:
      return convert<T>(static_cast<const int64_t*>(data)[i]);
    case DType::kI32:
      return convert<T>(static_cast<const int32_t*>(data)[i]);
    case DType::kI8:
      return convert<T>(static_cast<const int8_t*>(data)[i]);
    default:
      return convert<T>(static_cast<const uint8_t*>(data)[i]);
  }
}

// Floats round to nearest even, and integers wrap.
template <class T>
SPMDRUN_ANYWHERE void store_element(DType type, void* data, int64_t i, T value) {
  switch (type) {
    case DType::kF64:
      static_cast<double*>(data)[i] = convert<double>(value);
      break;
    case DType::kF32:
      static_cast<float*>(data)[i] = convert<float>(value);
      break;
    case DType::kBF16:
      static_cast<uint16_t*>(data)[i] = to_bf16(convert<float>(value));
      break;
    case DType::kF16:
      static_cast<uint16_t*>(data)[i] = to_f16(convert<float>(value));
      break;
    case DType::kI64:
      static_cast<int64_t*>(data)[i] = convert<int64_t>(value);
      break;
    case DType::kI32:
      static_cast<int32_t*>(data)[i] = convert<int32_t>(value);
      break;
    case DType::kI8:
    case DType::kU8:
      static_cast<uint8_t*>(data)[i] = convert<uint8_t>(value);
      break;
    case DType::kBool:
      static_cast<uint8_t*>(data)[i] = value != 0;
      break;
  }
}

}  // namespace spmdrun
