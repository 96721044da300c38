#include "ops/cpu/softmax.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "ops/cpu/highway_targets.h"
#include "ops/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/softmax.cc"
#include <hwy/foreach_target.h>
// This comes after, since it is read again for each target.
#include "ops/cpu/functions_inl.h"

HWY_BEFORE_NAMESPACE();
namespace spmdrun::cpu::HWY_NAMESPACE {
namespace {

template <DType kType, class T>
[[gnu::always_inline]] inline T rounded(T value) {
  if constexpr (kType == DType::kBF16) return rounded_to_bf16(value);
  if constexpr (kType == DType::kF16) return from_f16(to_f16(value));
  return value;
}

template <class T, DType kRounding>
void finish_scores_in(T* scores, int64_t count, T scale, const T* addends) {
  if (addends == nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) scores[i] = rounded<kRounding>(rounded<kRounding>(scores[i]) * scale);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      scores[i] = rounded<kRounding>(rounded<kRounding>(rounded<kRounding>(scores[i]) * scale) + addends[i]);
    }
  }
}

template <class T>
void finish_scores(T* scores, int64_t count, T scale, const T* addends, DType rounding) {
  if constexpr (std::is_same_v<T, float>) {
    if (rounding == DType::kBF16) return finish_scores_in<T, DType::kBF16>(scores, count, scale, addends);
    if (rounding == DType::kF16) return finish_scores_in<T, DType::kF16>(scores, count, scale, addends);
  }
  finish_scores_in<T, kDTypeOf<T>>(scores, count, scale, addends);
}

template <class T>
void fill_later_keys(T* tile, int64_t keys, int64_t width, const T* last_rows, T value) {
  for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
    const Vector<T> last = load(last_rows + lane);
    Vector<T> row = splat<T>(0);
    for (int64_t at = lane; at < keys * width; at += width, row = row + splat<T>(1)) {
      store(hn::IfThenElse(row > last, splat<T>(value), load(tile + at)), tile + at);
    }
  }
}

// While all of a query's scores are -inf, its weights are zeros, since a later score may be finite.
template <class T>
HWY_INLINE Vector<T> shift_for(Vector<T> maximum) {
  return hn::IfThenZeroElse(maximum == splat<T>(-INFINITY), maximum);
}

template <class T>
void exponentiate(T* scores, int64_t keys, int64_t width, T scale, const SoftmaxState<T>& state) {
  const Vector<T> factor = splat<T>(scale);
  const int64_t count = keys * width;
  for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
    const Vector<T> before = load(state.maxima + lane);
    // A NaN may or may not reach the maximum, but it reaches the sum.
    Vector<T> maximum = before;
    int64_t at = lane;
    for (; at + width < count; at += 2 * width) {
      maximum = hn::Max(maximum, hn::Max(load(scores + at) * factor, load(scores + at + width) * factor));
    }
    if (at < count) maximum = hn::Max(maximum, load(scores + at) * factor);
    const Vector<T> shift = shift_for<T>(maximum);
    Vector<T> sum = splat<T>(0);
    for (at = lane; at < count; at += width) {
      const Vector<T> weight = exp_of_nonpositive<T>(load(scores + at) * factor - shift);
      store(weight, scores + at);
      sum = sum + weight;
    }
    const Vector<T> correction = exp_of_nonpositive<T>(before - shift);
    store(maximum, state.maxima + lane);
    store(hn::MulAdd(load(state.sums + lane), correction, sum), state.sums + lane);
    store(correction, state.corrections + lane);
  }
}

template <class T>
void scale_columns(T* tile, int64_t rows, int64_t width, const T* factors) {
  for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
    const Vector<T> factor = load(factors + lane);
    if (hn::AllTrue(hn::ScalableTag<T>(), factor == splat<T>(1))) continue;
    for (int64_t at = lane; at < rows * width; at += width) store(load(tile + at) * factor, tile + at);
  }
}

template <class T>
void add_column_dots(const T* a, const T* b, int64_t keys, int64_t width, const T* corrections, T* totals) {
  const int64_t count = keys * width;
  for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
    Vector<T> sum = splat<T>(0);
    int64_t at = lane;
    for (; at + 3 * width < count; at += 4 * width) {
      const Vector<T> first = hn::MulAdd(load(a + at), load(b + at), load(a + at + width) * load(b + at + width));
      const Vector<T> second = hn::MulAdd(load(a + at + 2 * width), load(b + at + 2 * width), first);
      sum = sum + hn::MulAdd(load(a + at + 3 * width), load(b + at + 3 * width), second);
    }
    for (; at < count; at += width) sum = hn::MulAdd(load(a + at), load(b + at), sum);
    store(hn::MulAdd(load(totals + lane), load(corrections + lane), sum), totals + lane);
  }
}

template <class T>
void differentiate(T* weights, T* gradients, int64_t keys, int64_t width, const T* old_maxima, const T* maxima,
                   const T* inverse_sums, const T* means, T scale) {
  std::array<T, kMaxSoftmaxWidth> factors;
  for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
    const Vector<T> correction = exp_of_nonpositive<T>(load(old_maxima + lane) - shift_for<T>(load(maxima + lane)));
    store(correction * load(inverse_sums + lane), &factors[lane]);
  }
  // In the order of memory, since the tiles may have left the cache.
  for (int64_t key = 0; key < keys; ++key, weights += width, gradients += width) {
    for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
      const Vector<T> weight = load(weights + lane) * load(&factors[lane]);
      store(weight, weights + lane);
      store(weight * (load(gradients + lane) - load(means + lane)) * splat<T>(scale), gradients + lane);
    }
  }
}

template <class T>
T largest_magnitude(const T* values, int64_t rows, int64_t columns, int64_t stride) {
  // Magnitudes are in the order of their bits, and NaN is above them all.
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  const hn::ScalableTag<Bits> d;
  auto largest = hn::Zero(d);
  Bits rest = 0;
  for (int64_t row = 0; row < rows; ++row, values += stride) {
    int64_t i = 0;
    for (; i + kLanes<T> <= columns; i += kLanes<T>)
      largest = hn::Max(largest, hn::BitCast(d, hn::Abs(load(values + i))));
    for (; i < columns; ++i) rest = std::max(rest, same_bits<Bits>(std::fabs(values[i])));
  }
  return same_bits<T>(std::max(rest, hn::GetLane(hn::MaxOfLanes(d, largest))));
}

template <class T>
SoftmaxLoops<T> all_softmax_loops() {
  return {finish_scores<T>,   fill_later_keys<T>, exponentiate<T>,     scale_columns<T>,
          add_column_dots<T>, differentiate<T>,   largest_magnitude<T>};
}

}  // namespace
}  // namespace spmdrun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdrun::cpu {

template <class T>
const SoftmaxLoops<T>& softmax_loops() {
  static const SoftmaxLoops<T> kWidest = SPMDRUN_WIDEST(all_softmax_loops<T>)();
  return kWidest;
}

template const SoftmaxLoops<float>& softmax_loops();
template const SoftmaxLoops<double>& softmax_loops();

}  // namespace spmdrun::cpu
#endif
