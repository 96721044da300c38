#include "ops/cpu/tiles.h"

#include "ops/cpu/wide.h"

namespace spmdrun::cpu {
namespace {

template <class T>
[[gnu::always_inline]] inline void repeat(T value, int64_t count, T* out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = value;
}

template <class T, DType kType>
[[gnu::always_inline]] inline void load_run(const void* data, int64_t count, T* out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = load_as<T, kType>(data, i);
}

template <class T, DType kType>
[[gnu::always_inline]] inline void store_run(void* data, int64_t count, const T* values) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) store_as<kType>(data, i, values[i]);
}

// The mixes that programs spend their time on.
template <class T, DType kType>
constexpr bool kIsCommon = std::is_same_v<T, float> &&
                           (kType == DType::kF32 || is_half(kType) || kType == DType::kBool);

}  // namespace

template <class T>
void convert_from(DType dtype, const void* data, int64_t stride, int64_t count, T* out) {
  if (stride == 0) return call_widest<repeat<T>>(load_element<T>(dtype, data, 0), count, out);
  visit_dtype(dtype, [=]<DType kType>(std::integral_constant<DType, kType> /*type*/) {
    if (stride != 1) {
      for (int64_t i = 0; i < count; ++i) out[i] = load_as<T, kType>(data, i * stride);
    } else if constexpr (kIsCommon<T, kType>) {
      call_widest<load_run<T, kType>>(data, count, out);
    } else {
      load_run<T, kType>(data, count, out);
    }
  });
}

template <class T>
void convert_to(DType dtype, void* data, int64_t stride, int64_t count, const T* values) {
  visit_dtype(dtype, [=]<DType kType>(std::integral_constant<DType, kType> /*type*/) {
    if (stride != 1) {
      for (int64_t i = 0; i < count; ++i) store_as<kType>(data, i * stride, values[i]);
    } else if constexpr (kIsCommon<T, kType>) {
      call_widest<store_run<T, kType>>(data, count, values);
    } else {
      store_run<T, kType>(data, count, values);
    }
  });
}

template void convert_from(DType, const void*, int64_t, int64_t, float*);
template void convert_from(DType, const void*, int64_t, int64_t, double*);
template void convert_from(DType, const void*, int64_t, int64_t, int64_t*);
template void convert_to(DType, void*, int64_t, int64_t, const float*);
template void convert_to(DType, void*, int64_t, int64_t, const double*);
template void convert_to(DType, void*, int64_t, int64_t, const int64_t*);

}  // namespace spmdrun::cpu
