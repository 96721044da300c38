// Elementwise primitives, and the types that they give.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

Builder& builder_of(const std::vector<ValueRef>& terms) {
  return std::find_if(terms.begin(), terms.end(), [](const ValueRef& term) { return term.has_builder(); })->builder();
}

ValueRef fold(Builder& builder, ElementwiseOp formula, const std::vector<ValueRef>& operands) {
  AxisSet axes = 0;
  for (const ValueRef& operand : operands) axes |= operand.known().axes();
  bool any_real = false;
  const auto result_on = [&](int rank) {
    std::vector<Scalar> values;
    values.reserve(operands.size());
    for (const ValueRef& operand : operands) values.push_back(operand.known().at(rank));
    const std::optional<Scalar> result = calculate(formula, values);
    if (result) {
      any_real = any_real || result->is_real();
      return *result;
    }
    const bool by_zero = values.size() == 2 && values[1].as_real() == 0;
    DiagnosticBuilder(builder, ErrorCode::kBadArithmetic,
                      fmt::format("this {}{}", by_zero ? "divides by zero" : "overflows a 64-bit integer",
                                  axes != 0 ? fmt::format(" on rank {}", rank) : ""))
        .help(by_zero ? "change the divisor" : "write one number as a fraction, such as 2.0")
        .raise();
  };
  const auto results = PerRank<Scalar>::tabulate(builder.mesh(), axes, result_on);
  if (axes == 0 || !any_real) return {builder, results};
  // `2 ** -rank()` is an integer on rank 0 alone, and a value has one type.
  return {builder, PerRank<Scalar>::tabulate(builder.mesh(), axes,
                                             [&](int rank) { return Scalar::real(results.at(rank).as_real()); })};
}

DType type_of_numbers(ElementwiseOp formula, const std::vector<ValueRef>& operands) {
  if (is_comparison(formula)) return DType::kBool;
  const auto values = operands.begin() + (formula == ElementwiseOp::kWhere ? 1 : 0);
  const auto is_real = [](const ValueRef& term) { return is_float(term.dtype()); };
  if (needs_floats(formula) || std::any_of(values, operands.end(), is_real)) return DType::kF64;
  if (formula != ElementwiseOp::kPow) return DType::kI64;
  // The exponent's sign decides whether a power of integers is one.
  const PerRank<Scalar> exponent = known_value(operands[1]);
  const auto entries = exponent.entries();
  return std::any_of(entries.begin(), entries.end(), [](Scalar e) { return e.as_real() < 0; }) ? DType::kF64
                                                                                               : DType::kI64;
}

DType wider_integer(DType a, DType b) {
  if (a == b || b == DType::kBool) return a;
  if (a == DType::kBool) return b;
  // PyTorch gives i16 for i8 and u8, and the next type here is i32.
  return byte_size(a) == byte_size(b) ? DType::kI32 : std::min(a, b);
}

Linearity linearity_of(ElementwiseOp formula) {
  if (formula == ElementwiseOp::kMul || formula == ElementwiseOp::kDiv) return Linearity::kProduct;
  const bool sums = formula == ElementwiseOp::kAdd || formula == ElementwiseOp::kSub || formula == ElementwiseOp::kNeg;
  return sums || formula == ElementwiseOp::kWhere ? Linearity::kSum : Linearity::kNone;
}

ValueRef copy_as(const ValueRef& x, DType dtype, Layout layout) {
  const DType arithmetic = is_float(x.dtype()) && x.is_number() ? DType::kF64 : arithmetic_type(x.dtype());
  return x.builder().emit(op::Elementwise{ElementwiseOp::kCopy, arithmetic}, {x}, {dtype, std::move(layout)});
}

}  // namespace

DType promoted_type(const std::vector<ValueRef>& operands) {
  const ValueRef* first_float = nullptr;
  bool has_fraction = false;
  // Among integers, tensors with dimensions outrank those without, which outrank numbers.
  std::array<DType, 3> by_standing = {DType::kBool, DType::kBool, DType::kBool};
  for (const ValueRef& term : operands) {
    if (!is_float(term.dtype())) {
      DType& type = by_standing[term.is_number() ? 2 : static_cast<int>(term.ndim() == 0)];
      type = wider_integer(type, term.dtype());
    } else if (term.is_number()) {
      has_fraction = true;
    } else if (first_float == nullptr) {
      first_float = &term;
    } else if (first_float->dtype() != term.dtype()) {
      const bool first_is_wider = first_float->dtype() < term.dtype();
      const ValueRef& narrower = first_is_wider ? term : *first_float;
      const std::string_view wider = name_of(first_is_wider ? first_float->dtype() : term.dtype());
      DiagnosticBuilder(term.builder(), ErrorCode::kFloatTypesDiffer,
                        fmt::format("{} is {}, but {} is {}", text_of(*first_float), name_of(first_float->dtype()),
                                    text_of(term), name_of(term.dtype())))
          .because("a float type changes only where the program says so")
          .remedy("cast one", {{span_of(narrower), fmt::format("cast({}, {})", text_of(narrower), wider)}})
          .raise();
    }
  }
  if (first_float != nullptr) return first_float->dtype();
  if (has_fraction) return builder_of(operands).default_float;
  const auto* found = std::find_if(by_standing.begin(), by_standing.end(), is_integer);
  return found == by_standing.end() ? DType::kBool : *found;
}

ValueRef map(ElementwiseOp formula, const std::vector<ValueRef>& operands) {
  Builder& builder = builder_of(operands);
  if (std::all_of(operands.begin(), operands.end(), [](const ValueRef& term) { return term.is_known(); })) {
    return fold(builder, formula, operands);
  }
  const bool of_numbers =
      std::all_of(operands.begin(), operands.end(), [](const ValueRef& t) { return t.is_number(); });
  const bool chooses = formula == ElementwiseOp::kWhere;
  DType dtype = of_numbers ? type_of_numbers(formula, operands)
                           : promoted_type({operands.begin() + (chooses ? 1 : 0), operands.end()});
  if (needs_floats(formula) && !is_float(dtype)) dtype = builder.default_float;
  if (dtype == DType::kBool && (formula == ElementwiseOp::kNeg || formula == ElementwiseOp::kSub)) {
    DiagnosticBuilder(builder, ErrorCode::kWrongType, "a bool tensor cannot be negated or subtracted")
        .help("cast it first, as in cast(mask, i64), or invert it with mask == 0")
        .raise();
  }

  int ndim = 0;
  for (const ValueRef& term : operands) ndim = std::max(ndim, term.ndim());
  std::vector<Operand> described;
  described.reserve(operands.size());
  for (const ValueRef& term : operands) described.push_back({term, consecutive(term.ndim(), ndim - term.ndim())});
  if (formula == ElementwiseOp::kDiv) described[1].is_linear = false;
  if (chooses) {
    described[0].is_linear = false;
    if (operands[0].dtype() != DType::kBool)
      described[0].term = map(ElementwiseOp::kNotEqual, {operands[0], ValueRef(builder, Scalar())});
  }
  const Aligned aligned = align(builder, std::move(described), linearity_of(formula), true);
  return builder.emit(op::Elementwise{formula, arithmetic_type(dtype)}, aligned.operands,
                      {is_comparison(formula) ? DType::kBool : dtype, aligned.result(aligned.factors), of_numbers});
}

ValueRef operator-(const ValueRef& x) { return map(ElementwiseOp::kNeg, {x}); }
ValueRef operator+(const ValueRef& a, const ValueRef& b) { return map(ElementwiseOp::kAdd, {a, b}); }
ValueRef operator-(const ValueRef& a, const ValueRef& b) { return map(ElementwiseOp::kSub, {a, b}); }
ValueRef operator*(const ValueRef& a, const ValueRef& b) { return map(ElementwiseOp::kMul, {a, b}); }
ValueRef operator/(const ValueRef& a, const ValueRef& b) { return map(ElementwiseOp::kDiv, {a, b}); }
ValueRef operator<(const ValueRef& a, const ValueRef& b) { return map(ElementwiseOp::kLess, {a, b}); }
ValueRef operator>(const ValueRef& a, const ValueRef& b) { return map(ElementwiseOp::kGreater, {a, b}); }
ValueRef equal(const ValueRef& a, const ValueRef& b) { return map(ElementwiseOp::kEqual, {a, b}); }
ValueRef where(const ValueRef& condition, const ValueRef& a, const ValueRef& b) {
  return map(ElementwiseOp::kWhere, {condition, a, b});
}

ValueRef convert_to(const ValueRef& x, DType dtype) {
  if (x.dtype() == dtype && !x.is_number()) return x;
  const ValueRef value = x.builder().materialize(x);
  return copy_as(value, dtype, value.layout());
}

ValueRef as_tensor(const ValueRef& x) {
  if (!x.is_number()) return x;
  return convert_to(x, is_float(x.dtype()) ? x.builder().default_float : x.dtype());
}

ValueRef widened(const ValueRef& x) {
  return convert_to(x, arithmetic_type(is_float(x.dtype()) ? x.dtype() : x.builder().default_float));
}

ValueRef fill(Builder& builder, const ValueRef& number, DType dtype, Layout layout) {
  return copy_as(builder.materialize(number), dtype, std::move(layout));
}

ValueRef expand(const ValueRef& x, std::vector<Dim> dims) {
  Layout layout{std::move(dims), x.layout().placements};
  layout.renumber();
  return layout.equals(x.builder().mesh(), x.layout()) ? x : copy_as(x, x.dtype(), std::move(layout));
}

ValueRef iota(Builder& builder, const Extent& count) {
  return builder.emit(op::Iota{}, {}, {DType::kI64, {{count}, std::vector<Placement>(builder.mesh().axis_count())}});
}

ValueRef number(Builder& builder, const Extent& value) {
  const auto entry = [&](int rank) { return Scalar::integer(value.at(rank)); };
  return {builder, PerRank<Scalar>::tabulate(builder.mesh(), value.axes(), entry)};
}

PerRank<Scalar> known_value(const ValueRef& number) {
  if (number.is_known()) return number.known();
  const Graph& graph = number.builder().graph;
  const Instruction* definer = &graph.definer(number.id());
  if (const auto* literal = std::get_if<op::Literal>(&definer->op)) return literal->value;
  // Numbers that are all known are folded, so each step has an operand that leads to a loop.
  const auto is_literal = [&](ValueId value) { return std::holds_alternative<op::Literal>(graph.definer(value).op); };
  while (std::holds_alternative<op::Elementwise>(definer->op)) {
    definer = &graph.definer(*std::find_if_not(definer->operands.begin(), definer->operands.end(), is_literal));
  }
  const bool is_final = std::holds_alternative<op::Yield>(definer->op);
  throw MustUnroll{is_final ? graph.body(*definer).begin : graph.values[definer->results[0]].definer};
}

}  // namespace spmdrun
