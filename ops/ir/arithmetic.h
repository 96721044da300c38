// Each formula, written once for the host and for a GPU. Called with a constant formula, the switch folds away.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ops/ir/element.h"
#include "ops/ir/elementwise_op.h"
#include "placement/placement.h"

namespace spmdrun {

constexpr double kInverseSqrt2 = 0.70710678118654752440;
constexpr double kInverseSqrt2Pi = 0.39894228040143267794;
constexpr double kGeluTanhScale = 0.79788456080286535588;
constexpr double kGeluTanhCubic = 0.044715;

// The remainder has the divisor's sign, as in Python.
template <class T>
SPMDRUN_ANYWHERE T floored_remainder(T truncated, T divisor) {
  return truncated != 0 && (truncated < 0) != (divisor < 0) ? truncated + divisor : truncated;
}

template <class T>
SPMDRUN_ANYWHERE T apply_to_floats(ElementwiseOp formula, T a, T b) {
  switch (formula) {
    case ElementwiseOp::kNeg:
      return -a;
    case ElementwiseOp::kAbs:
      return std::fabs(a);
    case ElementwiseOp::kRound:
      return std::rint(a);
    case ElementwiseOp::kExp:
      return std::exp(a);
    case ElementwiseOp::kLog:
      return std::log(a);
    case ElementwiseOp::kSqrt:
      return std::sqrt(a);
    case ElementwiseOp::kRsqrt:
      return 1 / std::sqrt(a);
    case ElementwiseOp::kSin:
      return std::sin(a);
    case ElementwiseOp::kCos:
      return std::cos(a);
    case ElementwiseOp::kTanh:
      return std::tanh(a);
    case ElementwiseOp::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case ElementwiseOp::kSilu:
      return a / (1 + std::exp(-a));
    case ElementwiseOp::kGelu:
      return T(0.5) * a * std::erfc(-a * T(kInverseSqrt2));
    case ElementwiseOp::kGeluSlope:
      return T(0.5) * std::erfc(-a * T(kInverseSqrt2)) + a * T(kInverseSqrt2Pi) * std::exp(T(-0.5) * a * a);
    case ElementwiseOp::kGeluTanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
      return a / (1 + std::exp(T(-2 * kGeluTanhScale) * a * (1 + T(kGeluTanhCubic) * a * a)));
    case ElementwiseOp::kGeluTanhSlope: {
      const T gate = 1 / (1 + std::exp(T(-2 * kGeluTanhScale) * a * (1 + T(kGeluTanhCubic) * a * a)));
      return gate + a * gate * (1 - gate) * T(2 * kGeluTanhScale) * (1 + T(3 * kGeluTanhCubic) * a * a);
    }
    case ElementwiseOp::kAdd:
      return a + b;
    case ElementwiseOp::kSub:
      return a - b;
    case ElementwiseOp::kMul:
      return a * b;
    case ElementwiseOp::kDiv:
      return a / b;
    case ElementwiseOp::kFloorDiv: {
      if (b == 0) return a / b;
      const T truncated = std::fmod(a, b);
      return std::rint((a - truncated) / b) - T(truncated != 0 && (truncated < 0) != (b < 0));
    }
    case ElementwiseOp::kMod:
      return floored_remainder(std::fmod(a, b), b);
    case ElementwiseOp::kPow:
      return b == 2 ? a * a : std::pow(a, b);
    default:
      return a;
  }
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
SPMDRUN_ANYWHERE int64_t apply_to_integers(ElementwiseOp formula, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (formula) {
    case ElementwiseOp::kNeg:
      return static_cast<int64_t>(0 - x);
    case ElementwiseOp::kAbs:
      return static_cast<int64_t>(a < 0 ? 0 - x : x);
    case ElementwiseOp::kAdd:
      return static_cast<int64_t>(x + y);
    case ElementwiseOp::kSub:
      return static_cast<int64_t>(x - y);
    case ElementwiseOp::kMul:
      return static_cast<int64_t>(x * y);
    case ElementwiseOp::kFloorDiv:
      if (b == 0 || b == -1) return static_cast<int64_t>(x * y);
      return a / b - int64_t{a % b != 0 && (a < 0) != (b < 0)};
    case ElementwiseOp::kMod:
      return b == 0 || b == -1 ? 0 : floored_remainder(a % b, b);
    case ElementwiseOp::kPow:
      return integer_power(a, b);
    default:
      return a;
  }
}

// T is float, double or int64_t. A comparison gives 0 or 1.
template <class T>
SPMDRUN_ANYWHERE T apply(ElementwiseOp formula, T a, T b = 0, T c = 0) {
  switch (formula) {
    case ElementwiseOp::kSign:
      return T(a > 0) - T(a < 0);
    case ElementwiseOp::kRelu:
      return a < 0 ? 0 : a;
    case ElementwiseOp::kMaximum:
      return a > b || a != a ? a : b;
    case ElementwiseOp::kMinimum:
      return a < b || a != a ? a : b;
    case ElementwiseOp::kLess:
      return a < b;
    case ElementwiseOp::kLessEqual:
      return a <= b;
    case ElementwiseOp::kGreater:
      return a > b;
    case ElementwiseOp::kGreaterEqual:
      return a >= b;
    case ElementwiseOp::kEqual:
      return a == b;
    case ElementwiseOp::kNotEqual:
      return a != b;
    case ElementwiseOp::kWhere:
      return a != 0 ? b : c;
    default:
      if constexpr (std::is_integral_v<T>) {
        return apply_to_integers(formula, a, b);
      } else {
        return apply_to_floats(formula, a, b);
      }
  }
}

template <class T>
SPMDRUN_ANYWHERE bool divides_by_zero(ElementwiseOp formula, T b) {
  return std::is_integral_v<T> && b == 0 && (formula == ElementwiseOp::kFloorDiv || formula == ElementwiseOp::kMod);
}

SPMDRUN_ANYWHERE ElementwiseOp formula_of(ReduceOp op) {
  if (op == ReduceOp::kSum) return ElementwiseOp::kAdd;
  return op == ReduceOp::kMax ? ElementwiseOp::kMaximum : ElementwiseOp::kMinimum;
}

// What reducing no elements of `type` gives.
template <class T>
SPMDRUN_ANYWHERE T identity_of(ReduceOp op, DType type) {
  if (op == ReduceOp::kSum) return 0;
  if constexpr (std::is_integral_v<T>) {
    if (type == DType::kBool || type == DType::kU8) return op == ReduceOp::kMax ? 0 : type == DType::kU8 ? 255 : 1;
    const int64_t most = type == DType::kI8 ? INT8_MAX : type == DType::kI32 ? INT32_MAX : INT64_MAX;
    return op == ReduceOp::kMax ? -most - 1 : most;
  } else {
    return op == ReduceOp::kMax ? T(-INFINITY) : T(INFINITY);
  }
}

// The order of topk: NaN first, then larger values, then lower indices.
template <class T>
SPMDRUN_ANYWHERE bool ranks_before(T a, int64_t a_index, T b, int64_t b_index) {
  if (a != a || b != b) return b == b || (a != a && a_index < b_index);
  return a > b || (a == b && a_index < b_index);
}

}  // namespace spmdrun
