// Elementary functions of vectors of floats or doubles, for each of Highway's targets. Each lane's result depends on
// that lane alone.
#if defined(SPMDRUN_OPS_CPU_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMDRUN_OPS_CPU_FUNCTIONS_INL_H
#undef SPMDRUN_OPS_CPU_FUNCTIONS_INL_H
#else
#define SPMDRUN_OPS_CPU_FUNCTIONS_INL_H
#endif

#include <hwy/highway.h>

#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace spmdrun::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;
template <class T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

template <class T>
HWY_INLINE Vector<T> splat(double value) {
  return hn::Set(hn::ScalableTag<T>(), static_cast<T>(value));
}
template <class T>
HWY_INLINE Vector<T> load(const T* from) {
  return hn::LoadU(hn::ScalableTag<T>(), from);
}
template <class T>
HWY_INLINE void store(Vector<T> value, T* to) {
  hn::StoreU(value, hn::ScalableTag<T>(), to);
}

// Horner's rule. The highest power's coefficient comes first.
template <class T, class... Rest>
HWY_INLINE Vector<T> polynomial(Vector<T> x, double first, Rest... rest) {
  Vector<T> sum = splat<T>(first);
  ((sum = hn::MulAdd(sum, x, splat<T>(rest))), ...);
  return sum;
}

// Adding this rounds a number to an integer n, and leaves the exponent field of 2^n in the low bits.
template <class T>
constexpr double kExponentShifter = sizeof(T) == 4 ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;

template <class T>
HWY_INLINE Vector<T> power_of_two(Vector<T> shifted) {
  const hn::ScalableTag<T> floats;
  const hn::RebindToUnsigned<decltype(floats)> bits;
  return hn::BitCast(floats, hn::ShiftLeft<std::numeric_limits<T>::digits - 1>(hn::BitCast(bits, shifted)));
}

// exp(x) is 2^n * (1 + fraction).
template <class T>
struct SplitExp {
  Vector<T> n;
  Vector<T> shifted_n;
  Vector<T> fraction;
};

// Cody and Waite's reduction. The polynomials interpolate (exp(r) - 1 - r) / r^2 at Chebyshev nodes of |r| < ln(2) / 2.
template <class T>
HWY_INLINE SplitExp<T> split_exp(Vector<T> x) {
  // It has few bits, so that its product with n is exact.
  constexpr double kLn2High = sizeof(T) == 4 ? 0x1.63p-1 : 0x1.62e42feep-1;
  constexpr double kLn2Low = sizeof(T) == 4 ? std::numbers::ln2 - kLn2High : 0x1.a39ef35793c76p-33;
  const Vector<T> shifted_n = hn::MulAdd(x, splat<T>(std::numbers::log2e), splat<T>(kExponentShifter<T>));
  const Vector<T> n = shifted_n - splat<T>(kExponentShifter<T>);
  const Vector<T> r = hn::NegMulAdd(n, splat<T>(kLn2Low), hn::NegMulAdd(n, splat<T>(kLn2High), x));
  const Vector<T> rest =
      sizeof(T) == 4
          ? polynomial<T>(r, 0.00139262034, 0.00836319488, 0.0416665545, 0.166665769, 0.5)
          : polynomial<T>(r, 2.5100411082014903e-08, 2.7620121717381933e-07, 2.7557268406190795e-06,
                          2.4801521225986432e-05, 0.00019841269863088255, 0.0013888888917258759, 0.0083333333333300546,
                          0.041666666666624039, 0.16666666666666669, 0.50000000000000011);
  return {n, shifted_n, hn::MulAdd(rest, r * r, r)};
}

template <class T>
HWY_INLINE Vector<T> vector_exp(Vector<T> x) {
  const Vector<T> overflows = splat<T>(sizeof(T) == 4 ? 89 : 710);
  // Such lanes stay out of the arithmetic, because some processors are slow to underflow.
  const auto is_zero = x < splat<T>(sizeof(T) == 4 ? -104 : -746);
  const SplitExp<T> parts = split_exp<T>(hn::IfThenZeroElse(is_zero, hn::IfThenElse(x > overflows, overflows, x)));
  // 2^n may be out of range where the result is not, so it is applied in halves.
  const Vector<T> shifted_half = hn::MulAdd(parts.n, splat<T>(0.5), splat<T>(kExponentShifter<T>));
  const Vector<T> first = power_of_two<T>(shifted_half);
  const Vector<T> second = power_of_two<T>(parts.shifted_n - shifted_half + splat<T>(kExponentShifter<T>));
  return hn::IfThenZeroElse(is_zero, hn::MulAdd(parts.fraction, first, first) * second);
}

// For an x that is not positive. It gives 0 in place of a subnormal number.
template <class T>
HWY_INLINE Vector<T> exp_of_nonpositive(Vector<T> x) {
  const SplitExp<T> parts = split_exp<T>(x);
  const Vector<T> power = power_of_two<T>(parts.shifted_n);
  return hn::IfThenZeroElse(x < splat<T>(sizeof(T) == 4 ? -87.33 : -708.39), hn::MulAdd(parts.fraction, power, power));
}

// tanh(x) is expm1(2x) / (expm1(2x) + 2).
template <class T>
HWY_INLINE Vector<T> vector_tanh(Vector<T> x) {
  const Vector<T> saturates = splat<T>(40);
  const Vector<T> twice = hn::Abs(x + x);
  const SplitExp<T> parts = split_exp<T>(hn::IfThenElse(twice > saturates, saturates, twice));
  const Vector<T> power = power_of_two<T>(parts.shifted_n);
  const Vector<T> grown = hn::MulAdd(parts.fraction, power, power - splat<T>(1));
  return hn::CopySign(grown / (grown + splat<T>(2)), x);
}

// For x >= 0 it is exp(-x^2) * t * g(t - 1/2), where t = c / (c + x). The polynomials interpolate g at Chebyshev nodes.
template <class T>
HWY_INLINE Vector<T> vector_erfc(Vector<T> x) {
  const Vector<T> underflows = splat<T>(sizeof(T) == 4 ? 10.2 : 27.4);
  const Vector<T> size = hn::IfThenElse(hn::Abs(x) > underflows, underflows, hn::Abs(x));
  const Vector<T> c = splat<T>(sizeof(T) == 4 ? 2 : 3);
  const Vector<T> t = c / (c + size);
  const Vector<T> u = t - splat<T>(0.5);
  const Vector<T> g =
      sizeof(T) == 4
          ? polynomial<T>(u, -0.0598427028, 0.048998993, 0.0953371503, -0.10313264, -0.171852653, 0.14574849,
                          0.558938357, 0.687160857, 0.510791378)
          : polynomial<T>(u, 0.0020473108388559098, -0.00042372417720335447, -0.0064726861004781458,
                          0.0036816923994660855, 0.0094336225339216317, -0.0087505720427948231, -0.010761546189842276,
                          0.015067682573359997, 0.01295023284213221, -0.023848791151557022, -0.020750355419982634,
                          0.036713993100457899, 0.047236678099213156, -0.046789078861688899, -0.12945330971835925,
                          -0.025864888430049495, 0.28615716928654922, 0.63748139353720357, 0.82791269840185588,
                          0.78697114280544411, 0.58892963544658827, 0.35800230236277991);
  // The square's rounding error would show in its exponential, and a fused multiplication recovers it.
  const Vector<T> square = size * size;
  const Vector<T> corrected_t = hn::NegMulAdd(hn::MulSub(size, size, square), t, t);
  const Vector<T> tail = vector_exp<T>(hn::Neg(square)) * (corrected_t * g);
  return hn::IfThenElse(x < splat<T>(0), splat<T>(2) - tail, tail);
}

}  // namespace spmdrun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
