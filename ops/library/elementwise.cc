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
    call.reject("b", "an integer tensor cannot be raised to a negative integer power",
                "write the exponent as a float, such as -1.0", ErrorCode::kWrongType);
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
  return {
      "Elementwise",
      Family::kMaths,
      {
          binary(kAdd,
                 "Adds a and b, element by element. A partial value can be added only to another partial value, or to "
                 "zeros that a step created.",
                 {"x + y", "x + v", "k + 1", "k + x"}),
          binary(kSub,
                 "Subtracts b from a, element by element. If one operand is partial, the other must be partial too, or "
                 "zeros that a step created.",
                 {"x - y", "2 - t"}),
          binary(kMul, "Multiplies a and b, element by element. One factor may be partial if the other is replicated.",
                 {"x * y", "t * v", "k * 0.5", "(x > 0) * (y > 0)"}),
          binary(
              kDiv,
              "Divides a by b, element by element, and gives floats. The dividend a may be partial if b is replicated.",
              {"x / p", "k / 4"}),
          binary(kFloorDiv, "Divides a by b and rounds the result down.", {"k // 4", "x // p", "k // -3"}),
          binary(kMod, "Gives the remainder of a divided by b. The result has the sign of b.",
                 {"k % 4", "x % p", "k % -3"}),
          {"**", "a, b", "Raises a to the power b.", {"x ** 2", "p ** y", "2 ** x", "k ** 3", "p ** -0.5"}, power},
          {"negate", "x", "Negates each element.", {"-x"}, [](Call& call) { return -call.term("x"); }},
          binary(kLess, "Gives a bool that is true where a is less than b.", {"x < y"}),
          binary(kLessEqual, "Gives a bool that is true where a is less than or equal to b.", {"k <= 0"}),
          binary(kGreater, "Gives a bool that is true where a is greater than b.", {"x > 0.5"}),
          binary(kGreaterEqual, "Gives a bool that is true where a is greater than or equal to b.", {"k >= x"}),
          binary(kEqual, "Gives a bool that is true where a equals b.", {"k == 3"}),
          binary(kNotEqual, "Gives a bool that is true where a differs from b.", {"k != 3"}),
          {"isnan", "x", "Tests whether each element is NaN.", {"isnan(x)", "isnan(sqrt(k))"}, is_nan},
          {"isinf",
           "x",
           "Tests whether each element is positive or negative infinity.",
           {"isinf(x)", "isinf(1 / k)"},
           is_infinite},
          {"isfinite",
           "x",
           "Tests whether each element is finite, that is, neither NaN nor infinite.",
           {"isfinite(x)", "isfinite(log(k))"},
           is_finite},
          unary(kExp, "Computes the exponential of each element.", {"exp(x)"}),
          unary(kLog, "Computes the natural logarithm of each element.", {"log(p)"}),
          unary(kSqrt, "Computes the square root of each element.", {"sqrt(p)", "sqrt(abs(k))"}),
          unary(kRsqrt, "Computes 1 / sqrt(x) for each element.", {"rsqrt(p)"}),
          unary(kAbs, "Computes the absolute value of each element.", {"abs(x)", "abs(k)"}),
          unary(kSign, "Gives -1 for a negative element, 0 for zero and 1 for a positive element.",
                {"sign(x)", "sign(k)"}),
          unary(kRound, "Rounds each element to the nearest whole number. A tie is rounded to the even number.",
                {"round(3 * x)", "round(k / 2)"}),
          unary(kFloor, "Rounds each element down. A tensor keeps its type, and a plain number becomes an integer.",
                {"floor(3 * x)", "floor(k)"}),
          unary(kCeil, "Rounds each element up. A tensor keeps its type, and a plain number becomes an integer.",
                {"ceil(3 * x)", "ceil(k / 2)"}),
          {"reciprocal",
           "x",
           "Computes 1 / x for each element.",
           {"reciprocal(p)"},
           [](Call& call) { return 1 / call.term("x"); }},
          unary(kSin, "Computes the sine of each element.", {"sin(x)"}),
          unary(kCos, "Computes the cosine of each element.", {"cos(x)"}),
          unary(kTanh, "Computes the hyperbolic tangent of each element.", {"tanh(x)"}),
          unary(kErf, "Computes the Gauss error function of each element.", {"erf(x)"}),
          unary(kSigmoid, "Computes 1 / (1 + exp(-x)) for each element.", {"sigmoid(x)"}),
          unary(kRelu, "Keeps the positive elements and replaces the negative ones with 0.", {"relu(x)"}),
          unary(kSilu, "Computes x * sigmoid(x) for each element.", {"silu(x)"}),
          {"softplus",
           "x, beta=1, threshold=20",
           "Computes log(1 + exp(beta * x)) / beta. Where beta * x is above the threshold, the result is x itself.",
           {"softplus(x)", "softplus(x, beta=2, threshold=1)"},
           softplus},
          {"gelu",
           "x, approximate=none",
           "Applies the GELU activation. With approximate=tanh, it uses the approximation that GPT-2 uses.",
           {"gelu(x)", "gelu(x, approximate=tanh)"},
           gelu},
          binary(kMaximum, "Gives the larger of a and b, element by element.", {"maximum(x, y)", "maximum(k, 0)"}),
          binary(kMinimum, "Gives the smaller of a and b, element by element.", {"minimum(x, v)", "minimum(1, p)"}),
          {"where",
           "condition, a, b",
           "Takes each element from a where the condition is true, and from b elsewhere.",
           {"where(k > 0, x, y)", "where(k > 0, x, 0)"},
           [](Call& call) { return where(call.term("condition"), call.term("a"), call.term("b")); }},
          {"clamp",
           "x, min=none, max=none",
           "Limits each element to the range from min to max. If a limit is NaN, the result is NaN.",
           {"clamp(x, -0.5, 1)", "clamp(k, max=2)", "clamp(x, y, p)"},
           clamp},
          {"cast",
           "x, dtype=none, like=none",
           "Converts x to dtype, or to the type of the tensor `like`. Floats become integers by truncation.",
           {"cast(x, f64)", "cast(3 * x, i32)", "cast(k, like=x)", "cast(k, bool)", "cast(k, u8)"},
           cast},
          {"detach",
           "x",
           "Gives the value of x, but stops the gradient from flowing back to x.",
           {"detach(x) * y"},
           detach},
      }};
}

}  // namespace spmdrun
