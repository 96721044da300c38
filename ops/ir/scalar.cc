#include "ops/ir/scalar.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ops/ir/arithmetic.h"

namespace spmdrun {
namespace {

bool overflows(ElementwiseOp formula, int64_t a, int64_t b) {
  int64_t unused = 0;
  switch (formula) {
    case ElementwiseOp::kAdd:
      return __builtin_add_overflow(a, b, &unused);
    case ElementwiseOp::kSub:
      return __builtin_sub_overflow(a, b, &unused);
    case ElementwiseOp::kMul:
      return __builtin_mul_overflow(a, b, &unused);
    case ElementwiseOp::kPow:
      return std::fabs(std::pow(static_cast<double>(a), static_cast<double>(b))) >= 0x1p63;
    case ElementwiseOp::kNeg:
    case ElementwiseOp::kAbs:
      return a == INT64_MIN;
    default:
      return formula == ElementwiseOp::kFloorDiv && a == INT64_MIN && b == -1;
  }
}

}  // namespace

int64_t Scalar::as_integer() const { return is_real() ? convert<int64_t>(real_) : integer_; }

std::string Scalar::to_string() const {
  if (dtype_ == DType::kBool) return integer_ != 0 ? "true" : "false";
  if (!is_real()) return std::to_string(integer_);
  const std::string text = fmt::format("{}", real_);
  return text.find_first_of(".ein") == std::string::npos ? text + ".0" : text;
}

std::optional<Scalar> calculate(ElementwiseOp formula, std::span<const Scalar> operands) {
  std::array<Scalar, 3> x;
  std::ranges::copy(operands, x.begin());
  if (formula == ElementwiseOp::kCopy) return x[0];
  if (formula == ElementwiseOp::kWhere) {
    const Scalar& chosen = x[x[0].as_real() != 0 ? 1 : 2];
    return x[1].is_real() || x[2].is_real() ? Scalar::real(chosen.as_real()) : chosen;
  }
  if (info_of(formula).has(ElementwiseInfo::kDivides) && x[1].as_real() == 0) return std::nullopt;
  if (needs_floats(formula) || x[0].is_real() || x[1].is_real() ||
      (formula == ElementwiseOp::kPow && x[1].as_real() < 0)) {
    const double result = apply(formula, x[0].as_real(), x[1].as_real());
    if (makes_number_an_integer(formula))
      return std::fabs(result) < 0x1p63 ? std::optional(Scalar::integer(static_cast<int64_t>(result))) : std::nullopt;
    return is_comparison(formula) ? Scalar::truth(result != 0) : Scalar::real(result);
  }
  if (overflows(formula, x[0].as_integer(), x[1].as_integer())) return std::nullopt;
  const int64_t result = apply(formula, x[0].as_integer(), x[1].as_integer(), x[2].as_integer());
  return is_comparison(formula) ? Scalar::truth(result != 0) : Scalar::integer(result);
}

}  // namespace spmdrun
