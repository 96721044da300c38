#include <fmt/core.h>

#include <algorithm>

#include "interpreter/verify/plain/compute.h"
#include "ops/ir/arithmetic.h"
#include "support/diagnostic.h"

namespace spmdrun::plain {
namespace {

constexpr int64_t kElementsPerThread = 1 << 17;

Cells map_numbers(ElementwiseOp formula, const Work& work) {
  std::vector<Scalar> numbers;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    const Cell cell = work.cells(i)[0];
    if (work.dtype(i) == DType::kBool) {
      numbers.push_back(Scalar::truth(cell.integer != 0));
    } else {
      numbers.push_back(is_float(work.dtype(i)) ? Scalar::real(cell.real) : Scalar::integer(cell.integer));
    }
  }
  const std::optional<Scalar> result = calculate(formula, numbers);
  if (!result) {
    refuse(ErrorCode::kBadArithmetic, work.span(), fmt::format("`{}` divides by zero or overflows", name_of(formula)));
  }
  if (is_float(work.result().dtype)) return {Cell{.real = result->as_real()}};
  return {Cell{.integer = result->as_integer()}};
}

Cells map_reals(ElementwiseOp formula, const Work& work) {
  const ElementwiseOperand a(work, 0, true);
  const ElementwiseOperand b(work, 1, true);
  const ElementwiseOperand c(work, 2, true);
  Cells result(element_count(work.result_shape()));
  in_parallel(std::ssize(result), kElementsPerThread, [&](int64_t begin, int64_t end) {
    // The commonest formulas get loops of their own.
    if (formula == ElementwiseOp::kAdd) {
      for (int64_t i = begin; i < end; ++i) result[i].real = a[i].real + b[i].real;
    } else if (formula == ElementwiseOp::kMul) {
      for (int64_t i = begin; i < end; ++i) result[i].real = a[i].real * b[i].real;
    } else {
      for (int64_t i = begin; i < end; ++i) result[i].real = apply(formula, a[i].real, b[i].real, c[i].real);
    }
  });
  if (const DType dtype = work.result().dtype; !is_float(dtype)) {
    for (Cell& cell : result) cell.integer = truncated(dtype, cell.real);
  }
  return result;
}

Cells map_integers(ElementwiseOp formula, const Work& work) {
  const ElementwiseOperand a(work, 0, false);
  const ElementwiseOperand b(work, 1, false);
  const ElementwiseOperand c(work, 2, false);
  const DType dtype = work.result().dtype;
  Cells result(element_count(work.result_shape()));
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    if (divides_by_zero(formula, b[i].integer)) {
      refuse(ErrorCode::kBadArithmetic, work.span(), fmt::format("`{}` divides an integer by zero", name_of(formula)));
    }
    const int64_t value = apply(formula, a[i].integer, b[i].integer, c[i].integer);
    result[i] = is_float(dtype) ? Cell{.real = static_cast<double>(value)} : Cell{.integer = wrapped(dtype, value)};
  }
  return result;
}

}  // namespace

ElementwiseOperand::ElementwiseOperand(const Work& work, size_t operand, bool as_real) {
  static constexpr Cell kZero{};
  data_ = &kZero;
  if (operand >= work.operands.size()) return;
  const Cells* cells = &work.cells(operand);
  if (is_float(work.dtype(operand)) != as_real) {
    own_ = *cells;
    for (Cell& cell : own_) {
      cell = as_real ? Cell{.real = static_cast<double>(cell.integer)} : Cell{.integer = convert<int64_t>(cell.real)};
    }
    cells = &own_;
  }
  if (cells->size() != 1) {
    step_ = 1;
    if (const Shape shape = work.result_shape(); std::ssize(*cells) != element_count(shape)) {
      own_ = collect(*cells, broadcast_path(work.shape(operand), shape.size()), shape);
      cells = &own_;
    }
  }
  data_ = cells->data();
}

int64_t truncated(DType dtype, double value) {
  return dtype == DType::kBool ? int64_t{value != 0} : wrapped(dtype, convert<int64_t>(value));
}

Cells compute_elementwise(const op::Elementwise& map, const Work& work) {
  if (work.result().is_number) return map_numbers(map.formula, work);
  return is_float(map.arithmetic) ? map_reals(map.formula, work) : map_integers(map.formula, work);
}

}  // namespace spmdrun::plain
