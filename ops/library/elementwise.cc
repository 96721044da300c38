#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

Operation unary(ElementwiseOp formula, std::string_view summary, std::vector<std::string_view> examples) {
  return {name_of(formula), "x", summary, std::move(examples),
          [formula](Call& call) { return map(formula, {call.term("x")}); }};
}

Operation binary(ElementwiseOp formula, std::string_view summary, std::vector<std::string_view> examples) {
  return {name_of(formula), "a, b", summary, std::move(examples), [formula](Call& call) {
            return map(formula, {call.term("a"), call.term("b")});
          }};
}

Object power(Call& call) {
  const ValueRef base = call.term("a");
  const ValueRef exponent = call.term("b");
  const auto is_negative = [](const Scalar& entry) { return entry.as_integer() < 0; };
  if (!base.is_number() && !is_float(base.dtype()) && exponent.is_known() && is_integer(exponent.dtype()) &&
      std::ranges::any_of(exponent.known().entries(), is_negative)) {
    call.reject("b", "an integer tensor has no negative integer power",
                "write the exponent as a fraction, such as -1.0", ErrorCode::kWrongType);
  }
  return map(ElementwiseOp::kPow, {base, exponent});
}

Object gelu(Call& call) {
  return map(call.choice("approximate", {"none", "tanh"}) == "tanh" ? ElementwiseOp::kGeluTanh : ElementwiseOp::kGelu,
             {call.term("x")});
}

Object softplus(Call& call) {
  const ValueRef given = call.term("x");
  const ValueRef x = given.is_number() ? given : widened(given);
  const ValueRef beta = call.number("beta", 1);
  const bool is_scaled = !beta.is_known_to_be(1);
  const ValueRef scaled = is_scaled ? x * beta : x;
  const ValueRef smooth = map(ElementwiseOp::kSoftplus, {scaled});
  const ValueRef result = where(scaled > call.number("threshold", 20), x, is_scaled ? smooth / beta : smooth);
  return given.is_number() ? result : convert_to(result, float_type_of(given));
}

// The next three are written as the comparisons that verification knows for tests for overflow.
Object is_nan(Call& call) { return map(ElementwiseOp::kNotEqual, {call.term("x"), call.term("x")}); }

// No integer is infinite, and abs() refuses the least number.
ValueRef absolute_if_float(const ValueRef& x) { return is_float(x.dtype()) ? map(ElementwiseOp::kAbs, {x}) : x; }

Object is_infinite(Call& call) {
  return equal(absolute_if_float(call.term("x")), std::numeric_limits<double>::infinity());
}

Object is_finite(Call& call) { return absolute_if_float(call.term("x")) < std::numeric_limits<double>::infinity(); }

bool may_be_nan(const ValueRef& x) {
  if (!x.is_known()) return is_float(x.dtype());
  return std::ranges::any_of(x.known().entries(), [](const Scalar& entry) { return std::isnan(entry.as_real()); });
}

ValueRef detached(const ValueRef& x) { return x.is_number() ? x : pass_through(x, op::View::kDetach); }

// Not maximum and minimum, which would halve the gradient at a bound. As in PyTorch, a bound that is NaN gives NaN, and
// no gradient.
ValueRef bounded(const ValueRef& x, ElementwiseOp is_beyond, const ValueRef& bound) {
  const ValueRef within = where(map(is_beyond, {x, bound}), bound, x);
  return may_be_nan(bound) ? where(equal(bound, bound), within, detached(bound)) : within;
}

Object clamp(Call& call) {
  ValueRef x = call.term("x");
  if (!call.has("min") && !call.has("max")) call.reject("min", "clamp needs min, max or both");
  if (call.has("min")) x = bounded(x, ElementwiseOp::kLess, call.term("min"));
  if (call.has("max")) x = bounded(x, ElementwiseOp::kGreater, call.term("max"));
  return x;
}

Object cast(Call& call) {
  if (call.has("dtype") == call.has("like"))
    call.reject("like", "cast needs either a type or like=", "write cast(x, bf16) or cast(x, like=y)");
  const ValueRef x = call.term("x");
  const DType dtype = call.has("dtype") ? call.dtype("dtype") : call.tensor("like").dtype();
  if (!x.is_number() && x.dtype() != dtype && !(is_float(x.dtype()) && is_float(dtype))) require_complete(x);
  return convert_to(x, dtype);
}

Object detach(Call& call) { return detached(call.term("x")); }

}  // namespace

Family elementwise_family() {
  using enum ElementwiseOp;
  return {"Elementwise",
          Family::kMaths,
          {
              binary(kAdd, "Sum. A partial is added only to another partial, or to zeros that a step made.",
                     {"x + y", "x + v", "k + 1", "k + x"}),
              binary(kSub, "Difference, with the same rule.", {"x - y", "2 - t"}),
              binary(kMul, "Product. One factor may be partial, if the other is replicated.",
                     {"x * y", "t * v", "k * 0.5", "(x > 0) * (y > 0)"}),
              binary(kDiv, "True division. The dividend may be partial.", {"x / p", "k / 4"}),
              binary(kFloorDiv, "Division, rounded down.", {"k // 4", "x // p", "k // -3"}),
              binary(kMod, "The remainder, with the divisor's sign.", {"k % 4", "x % p", "k % -3"}),
              {"**", "a, b", "Power.", {"x ** 2", "p ** y", "2 ** x", "k ** 3", "p ** -0.5"}, power},
              {"negate", "x", "Negation.", {"-x"}, [](Call& call) { return -call.term("x"); }},
              binary(kLess, "A comparison gives bools.", {"x < y"}),
              binary(kLessEqual, "Likewise.", {"k <= 0"}),
              binary(kGreater, "Likewise.", {"x > 0.5"}),
              binary(kGreaterEqual, "Likewise.", {"k >= x"}),
              binary(kEqual, "Likewise.", {"k == 3"}),
              binary(kNotEqual, "Likewise.", {"k != 3"}),
              {"isnan", "x", "Whether each element is NaN.", {"isnan(x)", "isnan(sqrt(k))"}, is_nan},
              {"isinf", "x", "Whether it is an infinity of either sign.", {"isinf(x)", "isinf(1 / k)"}, is_infinite},
              {"isfinite", "x", "Whether it is neither.", {"isfinite(x)", "isfinite(log(k))"}, is_finite},
              unary(kExp, "The exponential.", {"exp(x)"}),
              unary(kLog, "The natural logarithm.", {"log(p)"}),
              unary(kSqrt, "The square root.", {"sqrt(p)", "sqrt(abs(k))"}),
              unary(kRsqrt, "One over the square root.", {"rsqrt(p)"}),
              unary(kAbs, "The magnitude.", {"abs(x)", "abs(k)"}),
              unary(kSign, "-1, 0 or 1.", {"sign(x)", "sign(k)"}),
              unary(kRound, "The nearest whole number; a half goes to the even one.", {"round(3 * x)", "round(k / 2)"}),
              unary(kFloor, "Rounds down. A tensor keeps its type, and a number becomes an integer.",
                    {"floor(3 * x)", "floor(k)"}),
              unary(kCeil, "Rounds up, likewise.", {"ceil(3 * x)", "ceil(k / 2)"}),
              {"reciprocal", "x", "1 / x.", {"reciprocal(p)"}, [](Call& call) { return 1 / call.term("x"); }},
              unary(kSin, "The sine.", {"sin(x)"}),
              unary(kCos, "The cosine.", {"cos(x)"}),
              unary(kTanh, "The hyperbolic tangent.", {"tanh(x)"}),
              unary(kErf, "The error function.", {"erf(x)"}),
              unary(kSigmoid, "1 / (1 + exp(-x)).", {"sigmoid(x)"}),
              unary(kRelu, "x where it is positive, else 0.", {"relu(x)"}),
              unary(kSilu, "x * sigmoid(x).", {"silu(x)"}),
              {"softplus",
               "x, beta=1, threshold=20",
               "log(1 + exp(beta * x)) / beta, or x itself where beta * x is above the threshold.",
               {"softplus(x)", "softplus(x, beta=2, threshold=1)"},
               softplus},
              {"gelu",
               "x, approximate=none",
               "GELU; approximate=tanh is GPT-2's.",
               {"gelu(x)", "gelu(x, approximate=tanh)"},
               gelu},
              binary(kMaximum, "The larger of two.", {"maximum(x, y)", "maximum(k, 0)"}),
              binary(kMinimum, "The smaller of two.", {"minimum(x, v)", "minimum(1, p)"}),
              {"where",
               "condition, a, b",
               "a where the condition holds, else b.",
               {"where(k > 0, x, y)", "where(k > 0, x, 0)"},
               [](Call& call) { return where(call.term("condition"), call.term("a"), call.term("b")); }},
              {"clamp",
               "x, min=none, max=none",
               "Limits x to a range. A bound that is NaN gives NaN.",
               {"clamp(x, -0.5, 1)", "clamp(k, max=2)", "clamp(x, y, p)"},
               clamp},
              {"cast",
               "x, dtype=none, like=none",
               "Converts to a type, or to another tensor's. Floats become integers by truncation.",
               {"cast(x, f64)", "cast(3 * x, i32)", "cast(k, like=x)", "cast(k, bool)", "cast(k, u8)"},
               cast},
              {"detach", "x", "The same value, which no gradient passes.", {"detach(x) * y"}, detach},
          }};
}

}  // namespace spmdrun
