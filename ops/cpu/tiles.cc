#include "ops/cpu/tiles.h"

#include <algorithm>
#include <bit>

#include "ops/cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/tiles.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmdrun::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The mixes that programs spend their time on. The others go an element at a time.
template <class T, DType kType>
constexpr bool kIsCommon = kType == kDTypeOf<T> || kType == DType::kBool ||
                           (std::is_same_v<T, float> && is_half(kType));

// A whole number of any processor's vectors. A loop of a fixed length needs no set-up, which short rows would feel.
constexpr int64_t kBlock = 16;

template <class T, DType kType>
void load_rows_of(const void* data, int64_t stride, int64_t rows, int64_t columns, T* out, int64_t out_stride) {
  for (int64_t row = 0; row < rows; ++row, out += out_stride) {
    const Storage<kType>* in = static_cast<const Storage<kType>*>(data) + row * stride;
    int64_t done = 0;
    for (; kIsCommon<T, kType> && done + kBlock <= columns; done += kBlock) {
#pragma omp simd
      for (int64_t i = 0; i < kBlock; ++i) out[done + i] = load_as<T, kType>(in, done + i);
    }
#pragma GCC unroll 1
    for (; done < columns; ++done) out[done] = load_as<T, kType>(in, done);
  }
}

template <class T, DType kType>
void store_rows_of(const T* values, int64_t stride, int64_t rows, int64_t columns, void* data, int64_t out_stride) {
  for (int64_t row = 0; row < rows; ++row, values += stride) {
    Storage<kType>* out = static_cast<Storage<kType>*>(data) + row * out_stride;
    int64_t done = 0;
    for (; kIsCommon<T, kType> && done + kBlock <= columns; done += kBlock) {
#pragma omp simd
      for (int64_t i = 0; i < kBlock; ++i) store_as<kType>(out, done + i, values[done + i]);
    }
#pragma GCC unroll 1
    for (; done < columns; ++done) store_as<kType>(out, done, values[done]);
  }
}

template <class T, int kRow = 0>
void load_any_rows(const InputRows& in, int64_t rows, int64_t columns, T* out, int64_t out_stride) {
  if constexpr (constexpr auto kType = static_cast<DType>(kRow); kRow < kDTypeCount) {
    if (in.dtype != kType) return load_any_rows<T, kRow + 1>(in, rows, columns, out, out_stride);
    load_rows_of<T, kType>(in.data, in.stride, rows, columns, out, out_stride);
  }
}

template <class T, int kRow = 0>
void store_any_rows(const T* values, int64_t stride, int64_t rows, int64_t columns, const OutputRows& out) {
  if constexpr (constexpr auto kType = static_cast<DType>(kRow); kRow < kDTypeCount) {
    if (out.dtype != kType) return store_any_rows<T, kRow + 1>(values, stride, rows, columns, out);
    store_rows_of<T, kType>(values, stride, rows, columns, out.data, out.stride);
  }
}

#if HWY_TARGET != HWY_SCALAR
// A square whose rows are 128-bit vectors.
template <class T>
HWY_INLINE void transpose_square(const T* in, int64_t stride, T* out, int64_t out_stride) {
  const hn::Full128<T> d;
  const auto row0 = hn::LoadU(d, in);
  const auto row1 = hn::LoadU(d, in + stride);
  const auto low01 = hn::InterleaveLower(d, row0, row1);
  const auto high01 = hn::InterleaveUpper(d, row0, row1);
  if constexpr (sizeof(T) == 8) {
    hn::StoreU(low01, d, out);
    hn::StoreU(high01, d, out + out_stride);
  } else {
    const auto row2 = hn::LoadU(d, in + 2 * stride);
    const auto row3 = hn::LoadU(d, in + 3 * stride);
    const auto low23 = hn::InterleaveLower(d, row2, row3);
    const auto high23 = hn::InterleaveUpper(d, row2, row3);
    hn::StoreU(hn::ConcatLowerLower(d, low23, low01), d, out);
    hn::StoreU(hn::ConcatUpperUpper(d, low23, low01), d, out + out_stride);
    hn::StoreU(hn::ConcatLowerLower(d, high23, high01), d, out + 2 * out_stride);
    hn::StoreU(hn::ConcatUpperUpper(d, high23, high01), d, out + 3 * out_stride);
  }
}
#endif

// Of at most kBlock rows, so that it fills a cache line of `out` before it goes on to the next.
template <class T>
void transpose_band(const T* in, int64_t stride, int64_t rows, int64_t columns, T* out, int64_t out_stride) {
  int64_t whole_rows = 0;
  int64_t whole_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kSide = 16 / sizeof(T);
  whole_rows = rows / kSide * kSide;
  whole_columns = columns / kSide * kSide;
  for (int64_t j = 0; j < whole_columns; j += kSide) {
    for (int64_t i = 0; i < whole_rows; i += kSide) {
      transpose_square(in + i * stride + j, stride, out + j * out_stride + i, out_stride);
    }
  }
#endif
  for (int64_t j = whole_rows == rows ? whole_columns : 0; j < columns; ++j) {
    for (int64_t i = j < whole_columns ? whole_rows : 0; i < rows; ++i) out[j * out_stride + i] = in[i * stride + j];
  }
}

template <class T>
void load_any_transposed(const InputRows& in, int64_t rows, int64_t columns, T* out, int64_t out_stride) {
  constexpr int64_t kWidth = kTileLength / kBlock;
  Tile<T> converted;
  for (int64_t top = 0; top < rows; top += kBlock) {
    const int64_t height = std::min(kBlock, rows - top);
    if (in.dtype == kDTypeOf<T>) {
      transpose_band(static_cast<const T*>(in.from(top).data), in.stride, height, columns, out + top, out_stride);
      continue;
    }
    for (int64_t left = 0; left < columns; left += kWidth) {
      const int64_t width = std::min(kWidth, columns - left);
      load_rows(in.from(top, left), height, width, converted.data(), kWidth);
      transpose_band(converted.data(), kWidth, height, width, out + left * out_stride + top, out_stride);
    }
  }
}

template <class T>
void repeat_each(const T* values, int64_t rows, int64_t columns, T* out) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t count = rows * columns;
  for (int64_t row = 0; row < rows; ++row) {
    const T value = values[row];
    const int64_t end = (row + 1) * columns;
    int64_t at = row * columns;
    // A vector may run over into the rows that come next.
    for (; at < end && at + kLanes <= count; at += kLanes) hn::StoreU(hn::Set(d, value), d, out + at);
    for (; at < end; ++at) out[at] = value;
  }
}

void round_each(DType dtype, const float* values, int64_t count, float* out) {
  if (dtype == DType::kBF16) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = rounded_to_bf16(values[i]);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = from_f16(to_f16(values[i]));
  }
}

void pair_each(const float* values, int64_t stride, int64_t rows, int64_t columns, float* pairs) {
  for (int64_t row = 0; row < rows; row += 2) {
    const float* first = values + row * stride;
    const float* second = row + 1 < rows ? first + stride : first;
    const uint32_t kept = row + 1 < rows ? UINT32_MAX : 0;
    float* out = pairs + row / 2 * stride;
#pragma omp simd
    for (int64_t i = 0; i < columns; ++i) {
      out[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(rounded_to_bf16(first[i])) >> 16 |
                                    (std::bit_cast<uint32_t>(rounded_to_bf16(second[i])) & kept));
    }
  }
}

bool find_subnormal_bf16(const InputRows& in, int64_t rows, int64_t columns) {
  // The least magnitude, less one, so that zero counts as the greatest.
  uint16_t least = UINT16_MAX;
  for (int64_t row = 0; row < rows; ++row) {
    const auto* bits = static_cast<const uint16_t*>(in.from(row).data);
#pragma omp simd reduction(min : least)
    for (int64_t i = 0; i < columns; ++i) {
      const auto magnitude = static_cast<uint16_t>((bits[i] & 0x7fff) - 1);
      least = magnitude < least ? magnitude : least;
    }
  }
  return least < 0x7f;
}

}  // namespace
}  // namespace spmdrun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdrun::cpu {

template <class T>
void load_rows(const InputRows& in, int64_t rows, int64_t columns, T* out, int64_t out_stride) {
  static const auto kLoop = SPMDRUN_WIDEST(load_any_rows<T>);
  kLoop(in, rows, columns, out, out_stride);
}

template <class T>
void store_rows(const T* values, int64_t stride, int64_t rows, int64_t columns, const OutputRows& out) {
  static const auto kLoop = SPMDRUN_WIDEST(store_any_rows<T>);
  kLoop(values, stride, rows, columns, out);
}

template <class T>
void load_transposed(const InputRows& in, int64_t rows, int64_t columns, T* out, int64_t out_stride) {
  static const auto kLoop = SPMDRUN_WIDEST(load_any_transposed<T>);
  kLoop(in, rows, columns, out, out_stride);
}

template <class T>
void repeat_in_rows(const T* values, int64_t rows, int64_t columns, T* out) {
  static const auto kLoop = SPMDRUN_WIDEST(repeat_each<T>);
  kLoop(values, rows, columns, out);
}

void round_to_half(DType dtype, const float* values, int64_t count, float* out) {
  static const auto kLoop = SPMDRUN_WIDEST(round_each);
  kLoop(dtype, values, count, out);
}

void pair_rows_in_bf16(const float* values, int64_t stride, int64_t rows, int64_t columns, float* pairs) {
  static const auto kLoop = SPMDRUN_WIDEST(pair_each);
  kLoop(values, stride, rows, columns, pairs);
}

bool has_subnormal_bf16(const InputRows& in, int64_t rows, int64_t columns) {
  static const auto kLoop = SPMDRUN_WIDEST(find_subnormal_bf16);
  return kLoop(in, rows, columns);
}

template <class T>
void convert_from(DType dtype, const void* data, int64_t stride, int64_t count, T* out) {
  if (stride == 1) return load_rows({dtype, data, 0}, 1, count, out, 0);
  if (stride == 0) {
    const T value = load_element<T>(dtype, data, 0);
    return repeat_in_rows(&value, 1, count, out);
  }
  visit_dtype(dtype, [=]<DType kType>(std::integral_constant<DType, kType> /*type*/) {
    for (int64_t i = 0; i < count; ++i) out[i] = load_as<T, kType>(data, i * stride);
  });
}

template <class T>
void convert_to(DType dtype, void* data, int64_t stride, int64_t count, const T* values) {
  if (stride == 1) return store_rows(values, 0, 1, count, {dtype, data, 0});
  visit_dtype(dtype, [=]<DType kType>(std::integral_constant<DType, kType> /*type*/) {
    for (int64_t i = 0; i < count; ++i) store_as<kType>(data, i * stride, values[i]);
  });
}

#define SPMDRUN_INSTANTIATE(T)                                                      \
  template void convert_from(DType, const void*, int64_t, int64_t, T*);             \
  template void convert_to(DType, void*, int64_t, int64_t, const T*);               \
  template void load_rows(const InputRows&, int64_t, int64_t, T*, int64_t);         \
  template void store_rows(const T*, int64_t, int64_t, int64_t, const OutputRows&); \
  template void repeat_in_rows(const T*, int64_t, int64_t, T*)
SPMDRUN_INSTANTIATE(float);
SPMDRUN_INSTANTIATE(double);
SPMDRUN_INSTANTIATE(int64_t);
template void load_transposed(const InputRows&, int64_t, int64_t, float*, int64_t);
template void load_transposed(const InputRows&, int64_t, int64_t, double*, int64_t);

}  // namespace spmdrun::cpu
#endif
