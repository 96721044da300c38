#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "ops/ir/dtype.h"
#include "ops/ir/elementwise_op.h"

namespace spmdrun {

// A number of the language: an integer, a fraction or a truth value.
class Scalar {
 public:
  Scalar() = default;
  static Scalar integer(int64_t value) { return {DType::kI64, value, static_cast<double>(value)}; }
  static Scalar real(double value) { return {DType::kF64, 0, value}; }
  static Scalar truth(bool value) { return {DType::kBool, value ? 1 : 0, value ? 1.0 : 0.0}; }

  // kI64, kF64 or kBool.
  DType dtype() const { return dtype_; }
  bool is_real() const { return dtype_ == DType::kF64; }
  double as_real() const { return real_; }
  int64_t as_integer() const;

  bool operator==(const Scalar&) const = default;
  std::string to_string() const;

 private:
  Scalar(DType dtype, int64_t integer, double real) : dtype_(dtype), integer_(integer), real_(real) {}

  DType dtype_ = DType::kI64;
  int64_t integer_ = 0;
  double real_ = 0;
};

// Arithmetic on numbers, with Python's meaning. Nothing for a division by zero, or an integer that overflows.
std::optional<Scalar> calculate(ElementwiseOp formula, std::span<const Scalar> operands);

}  // namespace spmdrun
