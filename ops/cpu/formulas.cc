#include "ops/cpu/formulas.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "ops/cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/formulas.cc"
#include <hwy/foreach_target.h>
// This comes after, since it is read again for each target.
#include <hwy/contrib/math/math-inl.h>

#include "ops/cpu/functions_inl.h"

HWY_BEFORE_NAMESPACE();
namespace spmdrun::cpu::HWY_NAMESPACE {
namespace {

using enum ElementwiseOp;

// Highway's log, sin and cos hold only in part of the range. The C library takes the lanes outside it.
template <class T, ElementwiseOp kFormula>
HWY_INLINE Vector<T> from_highway(Vector<T> a) {
  const hn::ScalableTag<T> d;
  const auto holds = kFormula == kLog ? hn::And(a > splat<T>(0), a < splat<T>(INFINITY))
                                      : hn::Abs(a) < splat<T>(sizeof(T) == 4 ? 8192 : 32768);
  Vector<T> result = hn::IfThenElse(holds, a, splat<T>(1));
  if constexpr (kFormula == kLog) result = hn::Log(d, result);
  if constexpr (kFormula == kSin) result = hn::IfThenElse(a == splat<T>(0), a, hn::Sin(d, result));  // keeps -0
  if constexpr (kFormula == kCos) result = hn::Cos(d, result);
  if (hn::AllTrue(d, holds)) return result;
  std::array<T, kLanes<T>> lanes;
  store(a, lanes.data());
  for (T& lane : lanes) lane = apply(kFormula, lane);
  return hn::IfThenElse(holds, result, load(lanes.data()));
}

// The steps of apply_to_floats(), on a vector.
template <class T, ElementwiseOp kFormula>
HWY_INLINE Vector<T> apply_to_vector(Vector<T> a) {
  const Vector<T> one = splat<T>(1);
  if constexpr (kFormula == kExp) {
    return vector_exp<T>(a);
  } else if constexpr (kFormula == kTanh) {
    return vector_tanh<T>(a);
  } else if constexpr (kFormula == kSigmoid || kFormula == kSilu) {
    return (kFormula == kSilu ? a : one) / (one + vector_exp<T>(hn::Neg(a)));
  } else if constexpr (kFormula == kGelu || kFormula == kGeluSlope) {
    const Vector<T> tail = vector_erfc<T>(a * splat<T>(-kInverseSqrt2));
    if constexpr (kFormula == kGelu) return splat<T>(0.5) * a * tail;
    return splat<T>(0.5) * tail + a * splat<T>(kInverseSqrt2Pi) * vector_exp<T>(splat<T>(-0.5) * a * a);
  } else if constexpr (kFormula == kGeluTanh || kFormula == kGeluTanhSlope) {
    const Vector<T> divisor =
        one + vector_exp<T>(splat<T>(-2 * kGeluTanhScale) * a * (one + splat<T>(kGeluTanhCubic) * a * a));
    if constexpr (kFormula == kGeluTanh) return a / divisor;
    const Vector<T> gate = one / divisor;
    return gate + a * gate * (one - gate) * splat<T>(2 * kGeluTanhScale) * (one + splat<T>(3 * kGeluTanhCubic) * a * a);
  } else {
    return from_highway<T, kFormula>(a);
  }
}

// Any other function is the C library's, as they all are where there are no vectors.
template <class T, ElementwiseOp kFormula>
constexpr bool kHasVectorForm = HWY_TARGET != HWY_SCALAR&& std::is_floating_point_v<T> &&
                                (kFormula == kExp || kFormula == kLog || kFormula == kSin || kFormula == kCos ||
                                 kFormula == kTanh || kFormula == kSigmoid || kFormula == kSilu || kFormula == kGelu ||
                                 kFormula == kGeluSlope || kFormula == kGeluTanh || kFormula == kGeluTanhSlope);

// Equal elements must give equal results, so the last few are padded to a vector, and go the same way as the rest.
template <class T, ElementwiseOp kFormula>
HWY_NOINLINE void apply_function(const T* a, const T* /*b*/, const T* /*c*/, T* out, int64_t count, int uniform) {
  const int64_t step = (uniform & 1) != 0 ? 0 : kLanes<T>;
  for (; count >= kLanes<T>; count -= kLanes<T>, a += step, out += kLanes<T>) {
    store(apply_to_vector<T, kFormula>(load(a)), out);
  }
  if (count == 0) return;
  std::array<T, kLanes<T>> rest;
  rest.fill(1);
  std::copy_n(a, count, rest.begin());
  apply_function<T, kFormula>(rest.data(), nullptr, nullptr, rest.data(), kLanes<T>, 0);
  std::copy_n(rest.begin(), count, out);
}

// The compiler makes vectors of apply(), if it can.
template <class T, ElementwiseOp kFormula>
void apply_formula(const T* a, const T* b, const T* c, T* out, int64_t count, int uniform) {
  constexpr int kOperands = operand_count(kFormula);
  constexpr bool kIsScalar = (is_function(kFormula) && kFormula != kSqrt && kFormula != kRsqrt) || kFormula == kPow ||
                             kFormula == kFloorDiv || kFormula == kMod;
  const int64_t a_step = (uniform & 1) != 0 ? 0 : kUniformLength;
  const int64_t b_step = (uniform & 2) != 0 || kOperands < 2 ? 0 : kUniformLength;
  const int64_t c_step = (uniform & 4) != 0 || kOperands < 3 ? 0 : kUniformLength;
  while (true) {
    if (!kIsScalar && count >= kUniformLength) {
#pragma omp simd
      for (int64_t i = 0; i < kUniformLength; ++i) {
        const T second = kOperands > 1 ? b[i] : 0;
        const T third = kOperands > 2 ? c[i] : 0;
        out[i] = apply<T>(kFormula, a[i], second, third);
      }
    } else {
      for (int64_t i = 0; i < std::min(count, kUniformLength); ++i) {
        out[i] = apply<T>(kFormula, a[i], kOperands > 1 ? b[i] : 0, kOperands > 2 ? c[i] : 0);
      }
    }
    if ((count -= kUniformLength) <= 0) return;
    a += a_step;
    b += b_step;
    c += c_step;
    out += kUniformLength;
  }
}

template <class T, ElementwiseOp kFormula>
constexpr TileLoop<T> fastest_loop() {
  if constexpr (kHasVectorForm<T, kFormula>) {
    return {apply_function<T, kFormula>};
  } else if constexpr (std::is_integral_v<T> && (needs_floats(kFormula) || kFormula == kRound)) {
    return {apply_formula<T, kCopy>};  // as apply() has it
  } else {
    return {apply_formula<T, kFormula>};
  }
}

template <class T, int... kFormulas>
constexpr std::array<TileLoop<T>, kElementwiseOpCount> loops_of(std::integer_sequence<int, kFormulas...> /*unused*/) {
  return {fastest_loop<T, static_cast<ElementwiseOp>(kFormulas)>()...};
}

template <class T>
std::array<TileLoop<T>, kElementwiseOpCount> all_loops() {
  return loops_of<T>(std::make_integer_sequence<int, kElementwiseOpCount>());
}

// What apply() gives, in a form that needs no branch on which operand is larger.
template <ElementwiseOp kFormula, class T>
[[gnu::always_inline]] inline T combined(T a, T b) {
  if constexpr (kFormula == kAdd) return apply(kFormula, a, b);
  const T extreme = kFormula == kMaximum ? (a > b ? a : b) : (a < b ? a : b);
  return a != a ? a : extreme;
}

template <int64_t kHalf, ElementwiseOp kFormula, class T>
[[gnu::always_inline]] inline void fold_halves(T* totals) {
#pragma omp simd
  for (int64_t i = 0; i < kHalf; ++i) totals[i] = combined<kFormula>(totals[i], totals[i + kHalf]);
  if constexpr (kHalf > 1) fold_halves<kHalf / 2, kFormula>(totals);
}

// Keeps many running totals, which is both faster and more exact than one.
template <class T, ElementwiseOp kFormula>
void fold_rows(const T* values, int64_t rows, int64_t length, T* out) {
  constexpr int64_t kTotals = 32;
  for (int64_t row = 0; row < rows; ++row, values += length) {
    T total = values[0];
    int64_t done = 1;
    if (length >= kTotals) {
      std::array<T, kTotals> totals;
#pragma omp simd
      for (int64_t i = 0; i < kTotals; ++i) totals[i] = values[i];
      for (done = kTotals; done + kTotals <= length; done += kTotals) {
#pragma omp simd
        for (int64_t i = 0; i < kTotals; ++i) totals[i] = combined<kFormula>(totals[i], values[done + i]);
      }
      fold_halves<kTotals / 2, kFormula>(totals.data());
      total = totals[0];
    }
    for (; done < length; ++done) total = combined<kFormula>(total, values[done]);
    out[row] = total;
  }
}

template <class T>
Fold<T> choose_fold(ReduceOp op) {
  if (op == ReduceOp::kSum) return fold_rows<T, kAdd>;
  return op == ReduceOp::kMax ? fold_rows<T, kMaximum> : fold_rows<T, kMinimum>;
}

}  // namespace
}  // namespace spmdrun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdrun::cpu {

template <class T>
TileLoop<T> loop_for(ElementwiseOp formula) {
  static const auto kLoops = SPMDRUN_WIDEST(all_loops<T>)();
  return kLoops[static_cast<int>(formula)];
}

template <class T>
Fold<T> fold_for(ReduceOp op) {
  static const auto kChoose = SPMDRUN_WIDEST(choose_fold<T>);
  return kChoose(op);
}

template TileLoop<float> loop_for(ElementwiseOp);
template TileLoop<double> loop_for(ElementwiseOp);
template TileLoop<int64_t> loop_for(ElementwiseOp);
template Fold<float> fold_for(ReduceOp);
template Fold<double> fold_for(ReduceOp);
template Fold<int64_t> fold_for(ReduceOp);

}  // namespace spmdrun::cpu
#endif
