// The loads, stores and roundings of generated kernels, whose types and strides are constants.
#pragma once

#include "ops/ir/element.h"

namespace spmdrun::cuda {

// Elements as they lie in memory.
template <DType kType, int kCount>
struct Pack {
  Storage<kType> at[kCount];
};

// The same bytes, which move with as few instructions as they can.
template <int kBytes>
struct alignas(kBytes < 16 ? kBytes : 16) PackWords {
  uint32_t at[kBytes / 4];
};

// Only the first `valid` elements exist, and the others are zeros. With kIsWide, they are aligned neighbours.
template <DType kType, int kCount, bool kIsWide, class Index>
__device__ __forceinline__ Pack<kType, kCount> load_pack(const void* data, Index first, Index stride, int valid) {
  const Storage<kType>* elements = static_cast<const Storage<kType>*>(data) + first;
  Pack<kType, kCount> pack;
  if constexpr (kIsWide) {
    if (valid == kCount) return same_bits<decltype(pack)>(*reinterpret_cast<const PackWords<sizeof pack>*>(elements));
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.at[i] = i < valid ? elements[i * stride] : 0;
  return pack;
}

template <DType kType, int kCount, bool kIsWide, class Index>
__device__ __forceinline__ void store_pack(void* data, Index first, Index stride, int valid,
                                           const Pack<kType, kCount>& pack) {
  Storage<kType>* elements = static_cast<Storage<kType>*>(data) + first;
  if constexpr (kIsWide) {
    if (valid == kCount) {
      *reinterpret_cast<PackWords<sizeof pack>*>(elements) = same_bits<PackWords<sizeof pack>>(pack);
      return;
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i < valid) elements[i * stride] = pack.at[i];
  }
}

// What a store as kType and a load would give. `Value` is the type's arithmetic type.
template <class Value, DType kType, class T>
__device__ __forceinline__ Value rounded_to(T value) {
  if constexpr (kType == DType::kBF16) {
    return same_bits<float>(to_bf16_pair(convert<float>(value), 0));
  } else {
    Storage<kType> element;
    store_as<kType>(&element, 0, value);
    return load_as<Value, kType>(&element, 0);
  }
}

// As store_as(), for a value that rounded_to() gave.
template <DType kType, class T>
__device__ __forceinline__ void store_rounded(void* data, int64_t i, T value) {
  if constexpr (kType == DType::kBF16) {
    static_cast<uint16_t*>(data)[i] = same_bits<uint32_t>(value) >> 16;
  } else {
    store_as<kType>(data, i, value);
  }
}

}  // namespace spmdrun::cuda
