#include "ops/cpu/tiles.h"

#include <algorithm>
#include <utility>

#include "ops/cpu/wide.h"

// glibc's libmvec has these for vectors, within 4 ulps. Its header says so only under -ffast-math, which would also
// give up NaN and infinities.
#if defined(__x86_64__) && defined(__GLIBC__) && __GLIBC_MINOR__ >= 35 && !defined(__clang__)
#define SPMDRUN_HAS_VECTOR_FORM(name)                                   \
  extern "C" [[gnu::simd("notinbranch")]] double name(double) noexcept; \
  extern "C" [[gnu::simd("notinbranch")]] float name##f(float) noexcept
SPMDRUN_HAS_VECTOR_FORM(exp);
SPMDRUN_HAS_VECTOR_FORM(log);
SPMDRUN_HAS_VECTOR_FORM(sin);
SPMDRUN_HAS_VECTOR_FORM(cos);
SPMDRUN_HAS_VECTOR_FORM(tanh);
SPMDRUN_HAS_VECTOR_FORM(erfc);
#endif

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

// A whole number of any processor's vectors.
constexpr int64_t kBlock = 16;

template <class T, ElementwiseOp kFormula>
[[gnu::always_inline]] inline void apply_to_tile(const T* a, const T* b, const T* c, T* out, int64_t count) {
  constexpr int kOperands = operand_count(kFormula);
  if constexpr (kFormula == ElementwiseOp::kPow) {
    int64_t others = 0;
#pragma omp simd reduction(+ : others)
    for (int64_t i = 0; i < count; ++i) others += b[i] != 2 ? 1 : 0;
    if (others == 0) return apply_to_tile<T, ElementwiseOp::kMul>(a, a, nullptr, out, count);
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    out[i] = apply<T>(kFormula, a[i], kOperands > 1 ? b[i] : 0, kOperands > 2 ? c[i] : 0);
  }
}

// A function's vector form may round otherwise than its plain one, and equal elements must stay equal. So the last few
// are padded to a block, and go the same way as the rest.
template <class T, ElementwiseOp kFormula>
void in_whole_blocks(const T* a, const T* /*b*/, const T* /*c*/, T* out, int64_t count) {
  static const TileLoop<T> kLoop = Widths<apply_to_tile<T, kFormula>>::widest();
  const int64_t whole = count / kBlock * kBlock;
  kLoop(a, nullptr, nullptr, out, whole);
  if (whole == count) return;
  std::array<T, kBlock> rest;
  rest.fill(1);
  std::copy(a + whole, a + count, rest.begin());
  kLoop(rest.data(), nullptr, nullptr, rest.data(), kBlock);
  std::copy_n(rest.begin(), count - whole, out + whole);
}

template <class T, ElementwiseOp kFormula>
TileLoop<T> fastest_loop() {
  if constexpr (std::is_floating_point_v<T> && is_function(kFormula) && operand_count(kFormula) == 1) {
    return in_whole_blocks<T, kFormula>;
  } else if constexpr (std::is_integral_v<T> ||
                       (info_of(kFormula).has(ElementwiseInfo::kDivides) && !needs_floats(kFormula))) {
    return Widths<apply_to_tile<T, kFormula>>::plain;  // rare, or no faster for wider vectors
  } else {
    return Widths<apply_to_tile<T, kFormula>>::widest();
  }
}

template <class T, int... kFormulas>
std::array<TileLoop<T>, kElementwiseOpCount> all_loops(std::integer_sequence<int, kFormulas...> /*unused*/) {
  return {fastest_loop<T, static_cast<ElementwiseOp>(kFormulas)>()...};
}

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

template <class T>
TileLoop<T> loop_for(ElementwiseOp formula) {
  static const auto kLoops = all_loops<T>(std::make_integer_sequence<int, kElementwiseOpCount>());
  return kLoops[static_cast<int>(formula)];
}

template TileLoop<float> loop_for(ElementwiseOp);
template TileLoop<double> loop_for(ElementwiseOp);
template TileLoop<int64_t> loop_for(ElementwiseOp);

}  // namespace spmdrun::cpu
