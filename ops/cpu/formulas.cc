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
      const int64_t length = std::min(count, kUniformLength);
#pragma GCC unroll 1
      for (int64_t i = 0; i < length; ++i) {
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
  } else if constexpr (std::is_integral_v<T> &&
                       (needs_floats(kFormula) || kFormula == kRound || kFormula == kFloor || kFormula == kCeil)) {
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

// What apply() gives in each lane.
template <ElementwiseOp kFormula, class V>
HWY_INLINE V combined(V a, V b) {
  if constexpr (kFormula == kAdd) {
    return a + b;
  } else if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return kFormula == kMaximum ? hn::Max(a, b) : hn::Min(a, b);
  } else {
    return hn::IfThenElse(hn::Or(kFormula == kMaximum ? a > b : a < b, hn::IsNaN(a)), a, b);
  }
}

// Running totals in as many vectors as they need, so that their number does not depend on the processor.
template <class T, ElementwiseOp kFormula, size_t kCount>
struct Totals {
  using Tag = hn::CappedTag<T, kCount>;
  static constexpr size_t kLength = hn::MaxLanes(Tag());
  static constexpr size_t kVectors = kCount / kLength;
  hn::Vec<Tag> vectors[kVectors];

  HWY_INLINE void start(const T* values) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kVectors; ++i) vectors[i] = hn::LoadU(Tag(), values + i * kLength);
  }

  // Takes as many values as make whole rounds, and moves past them.
  HWY_INLINE void take(const T*& values, const T* end) {
    for (; end - values >= static_cast<int64_t>(kCount); values += kCount) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kVectors; ++i)
        vectors[i] = combined<kFormula>(vectors[i], hn::LoadU(Tag(), values + i * kLength));
    }
  }

  // Combines the lower half with the upper, until kFewer are left.
  template <size_t kFewer>
  HWY_INLINE Totals<T, kFormula, kFewer> halved_to() const {
    if constexpr (kFewer == kCount) {
      return *this;
    } else {
      Totals<T, kFormula, kCount / 2> half;
      if constexpr (kVectors > 1) {
#pragma GCC unroll 8
        for (size_t i = 0; i < kVectors / 2; ++i)
          half.vectors[i] = combined<kFormula>(vectors[i], vectors[i + kVectors / 2]);
      } else {
#if HWY_TARGET != HWY_SCALAR
        const hn::Half<Tag> narrower;
        half.vectors[0] = combined<kFormula>(hn::LowerHalf(narrower, vectors[0]), hn::UpperHalf(narrower, vectors[0]));
#endif
      }
      return half.template halved_to<kFewer>();
    }
  }
};

// Keeps many running totals, which is both faster and more exact than one.
template <class T, ElementwiseOp kFormula>
void fold_rows(const T* values, int64_t rows, int64_t length, T* out) {
  constexpr int64_t kMany = 32;
  constexpr int64_t kFew = 4;
  for (int64_t row = 0; row < rows; ++row) {
    const T* const end = values + length;
    Totals<T, kFormula, 1> one;
    if (length < kFew) {
      one.start(values++);
    } else {
      Totals<T, kFormula, kFew> few;
      if (length < kMany) {
        few.start(std::exchange(values, values + kFew));
      } else {
        Totals<T, kFormula, kMany> many;
        many.start(std::exchange(values, values + kMany));
        many.take(values, end);
        few = many.template halved_to<kFew>();
      }
      few.take(values, end);
      one = few.template halved_to<1>();
    }
    one.take(values, end);
    out[row] = hn::GetLane(one.vectors[0]);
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
