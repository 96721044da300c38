// The audit holds each function to formula_error(), so one beyond it would be a false alarm.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "ops/cpu/formulas.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

// Every exponent, the usual range, the edges of exp's and erfc's ranges, and the zeros of log, sin and cos.
template <class T>
std::vector<T> arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {
      0, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  std::mt19937_64 random(1);
  const auto unit = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  for (int i = 0; i < 1000; ++i) {
    const int exponents = Limits::max_exponent - Limits::min_exponent + Limits::digits;
    const double near = std::ldexp(unit() - 0.5, -static_cast<int>(random() % Limits::digits));
    for (const double value :
         {std::ldexp(0.5 + unit() / 2, Limits::max_exponent - 1 - static_cast<int>(random() % exponents)), unit(),
          6 * unit(), 40 * unit(), 85 + 25 * unit(), 700 + 50 * unit(), 40'000 * unit(), 1 + near,
          std::floor(std::exp2(15 * unit())) * std::numbers::pi / 2 + near}) {
      values.push_back(static_cast<T>(value));
    }
  }
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

TEST_CASE_TEMPLATE("each function is within half of the audit's bound over its whole range", T, float, double) {
  const std::vector<T> in = arguments<T>();
  std::vector<T> out(in.size());
  for (const ElementwiseInfo& info : kElementwiseOps) {
    if (!is_function(info.op)) continue;
    cpu::loop_for<T>(info.op)(in.data(), nullptr, nullptr, out.data(), std::ssize(in));
    const auto is_right = [&](T a, T got) {
      const T usual = apply<T>(info.op, a);
      if (got == usual) return std::signbit(got) == std::signbit(usual);
      if (std::isnan(usual)) return std::isnan(got);
      const double exact = apply<double>(info.op, a);
      return std::fabs(got - exact) <= formula_error(info.op, cpu::kDTypeOf<T>, a, exact) / 2;
    };
    const auto wrong = std::mismatch(in.begin(), in.end(), out.begin(), is_right);
    const auto at = std::min<size_t>(wrong.first - in.begin(), in.size() - 1);
    CHECK_MESSAGE((wrong.first == in.end()), info.name, " of ", in[at], " gave ", out[at]);
  }
}

}  // namespace
}  // namespace spmdrun
