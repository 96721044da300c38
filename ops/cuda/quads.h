// Wide loads and stores: four neighbouring elements in one instruction, seen as f32.
#pragma once

#include <cstdint>

#include "ops/ir/element.h"

// An array stays in registers only if every index into it is a constant.
#ifdef __CUDA_ARCH__
#define SPMDRUN_UNROLLED _Pragma("unroll")
#define SPMDRUN_NOT_UNROLLED _Pragma("unroll 1")
#else
#define SPMDRUN_UNROLLED
#define SPMDRUN_NOT_UNROLLED
#endif

namespace spmdrun::cuda {

constexpr int kQuad = 4;

constexpr bool fits_in_quads(DType type) { return type == DType::kF32 || is_half(type) || type == DType::kBool; }

inline bool starts_a_quad(DType type, const void* data) {
  return reinterpret_cast<uintptr_t>(data) % (static_cast<uintptr_t>(kQuad) * byte_size(type)) == 0;
}

// NOLINTBEGIN(modernize-avoid-c-arrays): GPU code cannot call the members of std::array
struct Quad {
  float at[kQuad] = {};
};

template <int kCount>
struct alignas(kCount * sizeof(uint32_t)) Words {
  uint32_t at[kCount] = {};
};
// NOLINTEND(modernize-avoid-c-arrays)

// `data` must start a quad, or the GPU faults.
template <int kCount>
SPMDRUN_ANYWHERE Words<kCount>& words_at(const void* data, int64_t quad) {
  return static_cast<Words<kCount>*>(const_cast<void*>(data))[quad];
}

// Only starts the load, and gives the bits as they lie. A thread waits when it first looks at them, in widen(), so it
// can have several loads under way.
SPMDRUN_ANYWHERE Quad load_bits(DType type, const void* data, int64_t quad) {
  Words<kQuad> words;
  if (type == DType::kF32) {
    words = words_at<kQuad>(data, quad);
  } else if (type == DType::kBool) {
    words.at[0] = words_at<1>(data, quad).at[0];
  } else {
    const Words<2> pairs = words_at<2>(data, quad);
    words.at[0] = pairs.at[0];
    words.at[1] = pairs.at[1];
  }
  Quad bits;
  for (int i = 0; i < kQuad; ++i) bits.at[i] = same_bits<float>(words.at[i]);
  return bits;
}

SPMDRUN_ANYWHERE Quad widen(DType type, const Quad& bits) {
  if (type == DType::kF32) return bits;
  const auto half = [&](int i) { return static_cast<uint16_t>(same_bits<uint32_t>(bits.at[i / 2]) >> i % 2 * 16); };
  Quad values;
  if (type == DType::kBF16) {
    for (int i = 0; i < kQuad; ++i) values.at[i] = from_bf16(half(i));
  } else if (type == DType::kF16) {
    for (int i = 0; i < kQuad; ++i) values.at[i] = from_f16(half(i));
  } else {
    for (int i = 0; i < kQuad; ++i) values.at[i] = static_cast<float>(same_bits<uint32_t>(bits.at[0]) >> i * 8 & 0xff);
  }
  return values;
}

SPMDRUN_ANYWHERE void store_quad(DType type, void* data, int64_t quad, const Quad& values) {
  if (type == DType::kF32) {
    Words<kQuad> words;
    for (int i = 0; i < kQuad; ++i) words.at[i] = same_bits<uint32_t>(values.at[i]);
    words_at<kQuad>(data, quad) = words;
  } else if (type == DType::kBool) {
    Words<1> bytes;
    for (int i = 0; i < kQuad; ++i) bytes.at[0] |= uint32_t{values.at[i] != 0} << i * 8;
    words_at<1>(data, quad) = bytes;
  } else {
    Words<2> pairs;
    if (type == DType::kBF16) {
      for (int i = 0; i < kQuad; ++i) pairs.at[i / 2] |= uint32_t{to_bf16(values.at[i])} << i % 2 * 16;
    } else {
      for (int i = 0; i < kQuad; ++i) pairs.at[i / 2] |= uint32_t{to_f16(values.at[i])} << i % 2 * 16;
    }
    words_at<2>(data, quad) = pairs;
  }
}

// These know only the types that fit in quads, which keeps a kernel's code short.
SPMDRUN_ANYWHERE float load_one(DType type, const void* data, int64_t i) {
  if (type == DType::kF32) return load_as<float, DType::kF32>(data, i);
  if (type == DType::kBool) return load_as<float, DType::kBool>(data, i);
  return type == DType::kBF16 ? load_as<float, DType::kBF16>(data, i) : load_as<float, DType::kF16>(data, i);
}

SPMDRUN_ANYWHERE void store_one(DType type, void* data, int64_t i, float value) {
  if (type == DType::kF32) return store_as<DType::kF32>(data, i, value);
  if (type == DType::kBool) return store_as<DType::kBool>(data, i, value);
  if (type == DType::kBF16) return store_as<DType::kBF16>(data, i, value);
  store_as<DType::kF16>(data, i, value);
}

}  // namespace spmdrun::cuda
