// The elementwise formulas: a table of their traits, and what each computes, written once for the host and for a GPU.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ops/ir/dtype.h"
#include "support/hash.h"

namespace spmdrun {

enum class ElementwiseOp : uint8_t {
  kCopy,
  kNeg,
  kAbs,
  kSign,
  kRound,
  kFloor,
  kCeil,
  kRelu,
  kExp,
  kLog,
  kSqrt,
  kRsqrt,
  kSin,
  kCos,
  kTanh,
  kErf,
  kSigmoid,
  kSoftplus,
  kSilu,
  kGelu,
  kGeluSlope,
  kGeluTanh,
  kGeluTanhSlope,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kFloorDiv,
  kMod,
  kPow,
  kMaximum,
  kMinimum,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kEqual,
  kNotEqual,
  kWhere,
  kRandomBits,
};

struct ElementwiseInfo {
  enum Kind : uint8_t {
    kExact,       // gives an operand, its negation or zero
    kStep,        // piecewise constant, so no gradient passes
    kComparison,  // gives a bool
    kArithmetic,  // rounds its result
    kFunction,    // comes from the maths library: it gives a float, rounds, and is slow
  };
  enum Flag : uint8_t {
    kLinear = 1,       // in all its values at once, so partial sums pass
    kProduct = 2,      // linear in one factor at a time
    kGivesFloats = 4,  // for integers too, although it is no kFunction
    kDivides = 8,      // by its second operand
    kPole = 16,        // an operand of zero can give an infinity
    kSaturates = 32,   // its result can stay the same when an operand is scaled
  };

  ElementwiseOp op;
  std::string_view name;  // as a program writes it
  int operands;
  Kind kind;
  int flags = 0;

  constexpr bool has(Flag flag) const { return (flags & flag) != 0; }
};

inline constexpr auto kElementwiseOps = [] {
  using enum ElementwiseOp;
  using enum ElementwiseInfo::Kind;
  using enum ElementwiseInfo::Flag;
  return std::to_array<ElementwiseInfo>({
      {kCopy, "copy", 1, kExact, kLinear},
      {kNeg, "-", 1, kExact, kLinear},
      {kAbs, "abs", 1, kExact},
      {kSign, "sign", 1, kStep, kSaturates},
      {kRound, "round", 1, kStep},
      {kFloor, "floor", 1, kStep},
      {kCeil, "ceil", 1, kStep},
      {kRelu, "relu", 1, kExact},
      {kExp, "exp", 1, kFunction},
      {kLog, "log", 1, kFunction, kPole},
      {kSqrt, "sqrt", 1, kFunction},
      {kRsqrt, "rsqrt", 1, kFunction, kPole},
      {kSin, "sin", 1, kFunction},
      {kCos, "cos", 1, kFunction},
      {kTanh, "tanh", 1, kFunction, kSaturates},
      {kErf, "erf", 1, kFunction, kSaturates},
      {kSigmoid, "sigmoid", 1, kFunction},
      {kSoftplus, "softplus", 1, kFunction},
      {kSilu, "silu", 1, kFunction},
      {kGelu, "gelu", 1, kFunction},
      {kGeluSlope, "gelu_slope", 1, kFunction},
      {kGeluTanh, "gelu_tanh", 1, kFunction},
      {kGeluTanhSlope, "gelu_tanh_slope", 1, kFunction},
      {kAdd, "+", 2, kArithmetic, kLinear},
      {kSub, "-", 2, kArithmetic, kLinear},
      {kMul, "*", 2, kArithmetic, kProduct},
      {kDiv, "/", 2, kArithmetic, kProduct | kPole | kDivides | kGivesFloats},
      {kFloorDiv, "//", 2, kStep, kPole | kDivides},
      {kMod, "%", 2, kArithmetic, kDivides},
      {kPow, "**", 2, kArithmetic, kPole},
      {kMaximum, "maximum", 2, kExact, kSaturates},
      {kMinimum, "minimum", 2, kExact, kSaturates},
      {kLess, "<", 2, kComparison, kSaturates},
      {kLessEqual, "<=", 2, kComparison, kSaturates},
      {kGreater, ">", 2, kComparison, kSaturates},
      {kGreaterEqual, ">=", 2, kComparison, kSaturates},
      {kEqual, "==", 2, kComparison, kSaturates},
      {kNotEqual, "!=", 2, kComparison, kSaturates},
      {kWhere, "where", 3, kExact, kLinear},
      {kRandomBits, "random_bits", 3, kStep},
  });
}();
constexpr int kElementwiseOpCount = kElementwiseOps.size();

constexpr const ElementwiseInfo& info_of(ElementwiseOp formula) { return kElementwiseOps[static_cast<int>(formula)]; }
static_assert(rows_where(kElementwiseOps, [](const ElementwiseInfo& row) { return &info_of(row.op) != &row; }) == 0,
              "the rows must be in the order of the enum");

constexpr std::string_view name_of(ElementwiseOp formula) { return info_of(formula).name; }
constexpr bool is_comparison(ElementwiseOp formula) { return info_of(formula).kind == ElementwiseInfo::kComparison; }
constexpr bool is_function(ElementwiseOp formula) { return info_of(formula).kind == ElementwiseInfo::kFunction; }
constexpr bool can_round(ElementwiseOp formula) {
  return is_function(formula) || info_of(formula).kind == ElementwiseInfo::kArithmetic;
}
// As in Python, these make an integer of a number. A tensor keeps its type.
constexpr bool makes_number_an_integer(ElementwiseOp formula) {
  return formula == ElementwiseOp::kFloor || formula == ElementwiseOp::kCeil;
}
// These give a float whatever they are given.
constexpr bool needs_floats(ElementwiseOp formula) {
  return is_function(formula) || info_of(formula).has(ElementwiseInfo::kGivesFloats);
}

// GPU code may call all that follows.
template <int kCount>
constexpr uint64_t kOpsWithOperands = rows_where(kElementwiseOps,
                                                 [](const ElementwiseInfo& row) { return row.operands >= kCount; });

constexpr int operand_count(ElementwiseOp formula) {
  const auto row = static_cast<int>(formula);
  return static_cast<int>(1 + (kOpsWithOperands<2> >> row & 1) + (kOpsWithOperands<3> >> row & 1));
}

constexpr double kInverseSqrt2 = 0.70710678118654752440;
constexpr double kInverseSqrt2Pi = 0.39894228040143267794;
// Hendrycks and Gimpel's approximation of GELU. The scale is sqrt(2 / pi).
constexpr double kGeluTanhScale = 0.79788456080286535588;
constexpr double kGeluTanhCubic = 0.044715;

// The remainder has the divisor's sign, as in Python.
template <class T>
SPMDRUN_ANYWHERE T floored_remainder(T truncated, T divisor) {
  return truncated != 0 && (truncated < 0) != (divisor < 0) ? truncated + divisor : truncated;
}

// The formulas that are the same for floats and for integers.
template <class T>
SPMDRUN_ANYWHERE T apply_to_any(ElementwiseOp formula, T a, T b, T c) {
  using enum ElementwiseOp;
  switch (formula) {
    case kSign:
      return T(a > 0) - T(a < 0);
    case kRelu:
      return a < 0 ? 0 : a;
    case kMaximum:
      return a > b || a != a ? a : b;
    case kMinimum:
      return a < b || a != a ? a : b;
    case kLess:
      return a < b;
    case kLessEqual:
      return a <= b;
    case kGreater:
      return a > b;
    case kGreaterEqual:
      return a >= b;
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kWhere:
      return a != 0 ? b : c;
    default:
      return a;
  }
}

template <class T>
SPMDRUN_ANYWHERE T apply_to_floats(ElementwiseOp formula, T a, T b, T c) {
  using enum ElementwiseOp;
  switch (formula) {
    case kNeg:
      return -a;
    case kAbs:
      return std::fabs(a);
    case kRound:
      return std::rint(a);
    case kFloor:
      return std::floor(a);
    case kCeil:
      return std::ceil(a);
    case kExp:
      return std::exp(a);
    case kLog:
      return std::log(a);
    case kSqrt:
      return std::sqrt(a);
    case kRsqrt:
      return 1 / std::sqrt(a);
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kTanh:
      return std::tanh(a);
    case kErf:
      return std::erf(a);
    case kSigmoid:
      return 1 / (1 + std::exp(-a));
    case kSoftplus:
      return (a > 0 ? a : 0) + std::log1p(std::exp(-std::fabs(a)));
    case kSilu:
      return a / (1 + std::exp(-a));
    case kGelu:
      return T(0.5) * a * std::erfc(-a * T(kInverseSqrt2));
    case kGeluSlope:
      return T(0.5) * std::erfc(-a * T(kInverseSqrt2)) + a * T(kInverseSqrt2Pi) * std::exp(T(-0.5) * a * a);
    case kGeluTanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
      return a / (1 + std::exp(T(-2 * kGeluTanhScale) * a * (1 + T(kGeluTanhCubic) * a * a)));
    case kGeluTanhSlope: {
      const T gate = 1 / (1 + std::exp(T(-2 * kGeluTanhScale) * a * (1 + T(kGeluTanhCubic) * a * a)));
      return gate + a * gate * (1 - gate) * T(2 * kGeluTanhScale) * (1 + T(3 * kGeluTanhCubic) * a * a);
    }
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return a / b;
    case kFloorDiv: {
      if (b == 0) return a / b;
      const T truncated = std::fmod(a, b);
      return std::rint((a - truncated) / b) - T(truncated != 0 && (truncated < 0) != (b < 0));
    }
    case kMod:
      return floored_remainder(std::fmod(a, b), b);
    case kPow:
      return b == 2 ? a * a : std::pow(a, b);
    case kCopy:
    case kSign:
    case kRelu:
    case kMaximum:
    case kMinimum:
    case kLess:
    case kLessEqual:
    case kGreater:
    case kGreaterEqual:
    case kEqual:
    case kNotEqual:
    case kWhere:
    case kRandomBits:  // is for integers only
      break;
  }
  return apply_to_any(formula, a, b, c);
}

SPMDRUN_ANYWHERE int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, factor *= factor) {
    if ((bits & 1) != 0) result *= factor;
  }
  return static_cast<int64_t>(result);
}

// Overflow wraps. Division by zero gives 0, and the caller reports it: see divides_by_zero.
SPMDRUN_ANYWHERE int64_t apply_to_integers(ElementwiseOp formula, int64_t a, int64_t b, int64_t c) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  using enum ElementwiseOp;
  switch (formula) {
    case kNeg:
      return static_cast<int64_t>(0 - x);
    case kAbs:
      return static_cast<int64_t>(a < 0 ? 0 - x : x);
    case kAdd:
      return static_cast<int64_t>(x + y);
    case kSub:
      return static_cast<int64_t>(x - y);
    case kMul:
      return static_cast<int64_t>(x * y);
    case kFloorDiv:
      if (b == 0 || b == -1) return static_cast<int64_t>(x * y);
      return a / b - int64_t{a % b != 0 && (a < 0) != (b < 0)};
    case kMod:
      return b == 0 || b == -1 ? 0 : floored_remainder(a % b, b);
    case kPow:
      return integer_power(a, b);
    case kRandomBits:
      // Draw b of the generator whose state starts as a, without its c lowest bits.
      return static_cast<int64_t>(splitmix64(x + (y + 1) * kSplitMix64Gamma) >> (c & 63));
    default:
      return apply_to_any(formula, a, b, c);
  }
}

// T is float, double or int64_t. A comparison gives 0 or 1. Called with a constant formula, the switches fold away.
template <class T>
SPMDRUN_ANYWHERE T apply(ElementwiseOp formula, T a, T b = 0, T c = 0) {
  if constexpr (std::is_integral_v<T>) {
    return apply_to_integers(formula, a, b, c);
  } else {
    return apply_to_floats(formula, a, b, c);
  }
}

template <class T>
SPMDRUN_ANYWHERE bool divides_by_zero(ElementwiseOp formula, T b) {
  return std::is_integral_v<T> && b == 0 && (formula == ElementwiseOp::kFloorDiv || formula == ElementwiseOp::kMod);
}

}  // namespace spmdrun
