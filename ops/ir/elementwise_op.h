#pragma once

#include <cstdint>
#include <string_view>

namespace spmdrun {

// What an elementwise step computes. The order matters: one operand, then two, then three.
enum class ElementwiseOp : uint8_t {
  kCopy,
  kNeg,
  kAbs,
  kSign,
  kRound,
  kRelu,
  kExp,
  kLog,
  kSqrt,
  kRsqrt,
  kSin,
  kCos,
  kTanh,
  kSigmoid,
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
};
constexpr int kElementwiseOpCount = static_cast<int>(ElementwiseOp::kWhere) + 1;

constexpr int operand_count(ElementwiseOp formula) {
  if (formula == ElementwiseOp::kWhere) return 3;
  return formula >= ElementwiseOp::kAdd ? 2 : 1;
}
constexpr bool is_comparison(ElementwiseOp formula) {
  return formula >= ElementwiseOp::kLess && formula <= ElementwiseOp::kNotEqual;
}
// These give a float whatever they are given.
constexpr bool needs_floats(ElementwiseOp formula) {
  return (formula >= ElementwiseOp::kExp && formula <= ElementwiseOp::kGeluTanhSlope) || formula == ElementwiseOp::kDiv;
}

// As a program writes it: "exp", "+".
std::string_view name_of(ElementwiseOp formula);

}  // namespace spmdrun
