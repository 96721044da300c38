#include "ops/autograd/rules.h"
#include "ops/ir/arithmetic.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

Term slope_of_gelu_tanh_slope(const Term& x) {
  const Term tanh = map(Formula::kTanh, {kGeluTanhScale * x * (1 + kGeluTanhCubic * x * x)});
  const Term inner_slope = kGeluTanhScale * (1 + 3 * kGeluTanhCubic * x * x);
  return (1 - tanh * tanh) *
         (inner_slope + 3 * kGeluTanhScale * kGeluTanhCubic * x * x - x * tanh * inner_slope * inner_slope);
}

// Slopes that are cheapest to get from the result.
std::optional<Term> slope_from_result(Formula formula, ForwardValues& forward, ValueId result) {
  const auto y = [&] { return forward.value(result); };
  switch (formula) {
    case Formula::kExp:
      return y();
    case Formula::kSqrt:
      return 0.5 / y();
    case Formula::kRsqrt:
      return -0.5 * y() * y() * y();
    case Formula::kTanh:
      return 1 - y() * y();
    case Formula::kSigmoid:
      return y() * (1 - y());
    default:
      return std::nullopt;
  }
}

Term slope_from_operand(Formula formula, const Term& x) {
  switch (formula) {
    case Formula::kAbs:
      return map(Formula::kSign, {x});
    case Formula::kLog:
      return 1 / x;
    case Formula::kSin:
      return map(Formula::kCos, {x});
    case Formula::kCos:
      return -map(Formula::kSin, {x});
    case Formula::kSilu: {
      const Term gate = map(Formula::kSigmoid, {x});
      return gate * (1 + x * (1 - gate));
    }
    case Formula::kGelu:
      return map(Formula::kGeluSlope, {x});
    case Formula::kGeluTanh:
      return map(Formula::kGeluTanhSlope, {x});
    case Formula::kGeluSlope:
      return kInverseSqrt2Pi * map(Formula::kExp, {-0.5 * x * x}) * (2 - x * x);
    default:
      return slope_of_gelu_tanh_slope(x);
  }
}

// As in PyTorch, the slope is 0 where the formula would give 0 * inf.
Term slope_of_power(const Term& base, const Term& exponent, bool along_base) {
  const DType dtype = promoted_type({base, exponent});
  if (!along_base) {
    const Term as_float = convert_to(base, dtype);
    return where(equal(as_float, 0), 0, map(Formula::kPow, {as_float, exponent}) * map(Formula::kLog, {as_float}));
  }
  if (exponent.is_known_to_be(2)) return 2 * base;
  const Term power = exponent.is_number() ? exponent : convert_to(exponent, dtype);
  const Term slope = power * map(Formula::kPow, {base, power - 1});
  return exponent.is_known() && exponent.varying_axes() == 0 && !exponent.is_known_to_be(0)
             ? slope
             : where(equal(power, 0), 0, slope);
}

}  // namespace

Term gradient_of_formula(ForwardValues& forward, const Instruction& instruction, size_t position,
                         const Term& gradient) {
  const Formula formula = std::get<form::Map>(instruction.form).formula;
  const auto operand = [&](size_t i) { return forward.value(instruction.operands[i]); };
  const bool is_first = position == 0;
  switch (formula) {
    case Formula::kCopy:
    case Formula::kAdd:
      return gradient;
    case Formula::kNeg:
      return -gradient;
    case Formula::kSub:
      return is_first ? gradient : -gradient;
    case Formula::kRelu:
      return where(forward.value(instruction.results[0]) > 0, gradient, 0);
    case Formula::kMul:
      return gradient * operand(1 - position);
    case Formula::kDiv:
      // Dividing by a known zero is refused for a partial gradient, and multiplying by a tensor is not.
      if (is_first)
        return operand(1).is_known_to_be(0) ? gradient / convert_to(operand(1), gradient.dtype())
                                            : gradient / operand(1);
      return -(gradient * (forward.value(instruction.results[0]) / operand(1)));
    case Formula::kMod:
      return is_first ? gradient : -(gradient * map(Formula::kFloorDiv, {operand(0), operand(1)}));
    case Formula::kPow:
      return gradient * slope_of_power(operand(0), operand(1), is_first);
    case Formula::kMaximum:
    case Formula::kMinimum: {
      const Term mine = operand(position);
      const Term other = operand(1 - position);
      const Term loses = formula == Formula::kMaximum ? mine < other : mine > other;
      const Term share = where(equal(mine, other), gradient * 0.5, gradient);
      return where(loses, 0, share);
    }
    case Formula::kWhere:
      return position == 1 ? where(operand(0), gradient, 0) : where(operand(0), 0, gradient);
    default:
      const std::optional<Term> slope = slope_from_result(formula, forward, instruction.results[0]);
      return gradient * (slope ? *slope : slope_from_operand(formula, operand(0)));
  }
}

}  // namespace spmdrun
