#include "ops/autograd/rules.h"
#include "ops/ir/arithmetic.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

ValueRef slope_of_gelu_tanh_slope(const ValueRef& x) {
  const ValueRef tanh = map(ElementwiseOp::kTanh, {kGeluTanhScale * x * (1 + kGeluTanhCubic * x * x)});
  const ValueRef inner_slope = kGeluTanhScale * (1 + 3 * kGeluTanhCubic * x * x);
  return (1 - tanh * tanh) *
         (inner_slope + 3 * kGeluTanhScale * kGeluTanhCubic * x * x - x * tanh * inner_slope * inner_slope);
}

// Slopes that are cheapest to get from the result.
std::optional<ValueRef> slope_from_result(ElementwiseOp formula, ForwardValues& forward, ValueId result) {
  const auto y = [&] { return forward.value(result); };
  switch (formula) {
    case ElementwiseOp::kExp:
      return y();
    case ElementwiseOp::kSqrt:
      return 0.5 / y();
    case ElementwiseOp::kRsqrt:
      return -0.5 * y() * y() * y();
    case ElementwiseOp::kTanh:
      return 1 - y() * y();
    case ElementwiseOp::kSigmoid:
      return y() * (1 - y());
    default:
      return std::nullopt;
  }
}

ValueRef slope_from_operand(ElementwiseOp formula, const ValueRef& x) {
  switch (formula) {
    case ElementwiseOp::kAbs:
      return map(ElementwiseOp::kSign, {x});
    case ElementwiseOp::kLog:
      return 1 / x;
    case ElementwiseOp::kSin:
      return map(ElementwiseOp::kCos, {x});
    case ElementwiseOp::kCos:
      return -map(ElementwiseOp::kSin, {x});
    case ElementwiseOp::kSilu: {
      const ValueRef gate = map(ElementwiseOp::kSigmoid, {x});
      return gate * (1 + x * (1 - gate));
    }
    case ElementwiseOp::kGelu:
      return map(ElementwiseOp::kGeluSlope, {x});
    case ElementwiseOp::kGeluTanh:
      return map(ElementwiseOp::kGeluTanhSlope, {x});
    case ElementwiseOp::kGeluSlope:
      return kInverseSqrt2Pi * map(ElementwiseOp::kExp, {-0.5 * x * x}) * (2 - x * x);
    default:
      return slope_of_gelu_tanh_slope(x);
  }
}

// As in PyTorch, the slope is 0 where the formula would give 0 * inf.
ValueRef slope_of_power(const ValueRef& base, const ValueRef& exponent, bool along_base) {
  const DType dtype = promoted_type({base, exponent});
  if (!along_base) {
    const ValueRef as_float = convert_to(base, dtype);
    return where(equal(as_float, 0), 0,
                 map(ElementwiseOp::kPow, {as_float, exponent}) * map(ElementwiseOp::kLog, {as_float}));
  }
  if (exponent.is_known_to_be(2)) return 2 * base;
  const ValueRef power = exponent.is_number() ? exponent : convert_to(exponent, dtype);
  const ValueRef slope = power * map(ElementwiseOp::kPow, {base, power - 1});
  return exponent.is_known() && exponent.varying_axes() == 0 && !exponent.is_known_to_be(0)
             ? slope
             : where(equal(power, 0), 0, slope);
}

}  // namespace

ValueRef gradient_of_formula(ForwardValues& forward, const Instruction& instruction, size_t position,
                             const ValueRef& gradient) {
  const ElementwiseOp formula = std::get<op::Elementwise>(instruction.op).formula;
  const auto operand = [&](size_t i) { return forward.value(instruction.operands[i]); };
  const bool is_first = position == 0;
  switch (formula) {
    case ElementwiseOp::kCopy:
    case ElementwiseOp::kAdd:
      return gradient;
    case ElementwiseOp::kNeg:
      return -gradient;
    case ElementwiseOp::kSub:
      return is_first ? gradient : -gradient;
    case ElementwiseOp::kRelu:
      return where(forward.value(instruction.results[0]) > 0, gradient, 0);
    case ElementwiseOp::kMul:
      return gradient * operand(1 - position);
    case ElementwiseOp::kDiv:
      // Dividing by a known zero is refused for a partial gradient, and multiplying by a tensor is not.
      if (is_first)
        return operand(1).is_known_to_be(0) ? gradient / convert_to(operand(1), gradient.dtype())
                                            : gradient / operand(1);
      return -(gradient * (forward.value(instruction.results[0]) / operand(1)));
    case ElementwiseOp::kMod:
      return is_first ? gradient : -(gradient * map(ElementwiseOp::kFloorDiv, {operand(0), operand(1)}));
    case ElementwiseOp::kPow:
      return gradient * slope_of_power(operand(0), operand(1), is_first);
    case ElementwiseOp::kMaximum:
    case ElementwiseOp::kMinimum: {
      const ValueRef mine = operand(position);
      const ValueRef other = operand(1 - position);
      const ValueRef loses = formula == ElementwiseOp::kMaximum ? mine < other : mine > other;
      const ValueRef share = where(equal(mine, other), gradient * 0.5, gradient);
      return where(loses, 0, share);
    }
    case ElementwiseOp::kWhere:
      return position == 1 ? where(operand(0), gradient, 0) : where(operand(0), 0, gradient);
    default:
      const std::optional<ValueRef> slope = slope_from_result(formula, forward, instruction.results[0]);
      return gradient * (slope ? *slope : slope_from_operand(formula, operand(0)));
  }
}

}  // namespace spmdrun
