#pragma once

#include <cstdint>
#include <string_view>

namespace spmdrun {

// What an elementwise step computes. The order matters: one operand, then two, then three.
enum class Formula : uint8_t {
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
constexpr int kFormulaCount = static_cast<int>(Formula::kWhere) + 1;

constexpr int operand_count(Formula formula) {
  if (formula == Formula::kWhere) return 3;
  return formula >= Formula::kAdd ? 2 : 1;
}
constexpr bool is_comparison(Formula formula) { return formula >= Formula::kLess && formula <= Formula::kNotEqual; }
// These give a float whatever they are given.
constexpr bool needs_floats(Formula formula) {
  return (formula >= Formula::kExp && formula <= Formula::kGeluTanhSlope) || formula == Formula::kDiv;
}

// As a program writes it: "exp", "+".
std::string_view name_of(Formula formula);

}  // namespace spmdrun
