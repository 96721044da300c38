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

Builder& builder_of(const std::vector<Term>& terms) {
  return std::find_if(terms.begin(), terms.end(), [](const Term& term) { return term.has_builder(); })->builder();
}

Term fold(Builder& builder, Formula formula, const std::vector<Term>& operands) {
  AxisSet axes = 0;
  for (const Term& operand : operands) axes |= operand.known().axes();
  bool any_real = false;
  const auto result_on = [&](int rank) {
    std::vector<Scalar> values;
    values.reserve(operands.size());
    for (const Term& operand : operands) values.push_back(operand.known().at(rank));
    const std::optional<Scalar> result = calculate(formula, values);
    if (result) {
      any_real = any_real || result->is_real();
      return *result;
    }
    const bool by_zero = values.size() == 2 && values[1].as_real() == 0;
    Complaint(builder, "bad-arithmetic",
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

DType type_of_numbers(Formula formula, const std::vector<Term>& operands) {
  if (is_comparison(formula)) return DType::kBool;
  const auto values = operands.begin() + (formula == Formula::kWhere ? 1 : 0);
  const auto is_real = [](const Term& term) { return is_float(term.dtype()); };
  if (needs_floats(formula) || std::any_of(values, operands.end(), is_real)) return DType::kF64;
  if (formula != Formula::kPow) return DType::kI64;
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

Linearity linearity_of(Formula formula) {
  if (formula == Formula::kMul || formula == Formula::kDiv) return Linearity::kProduct;
  const bool sums = formula == Formula::kAdd || formula == Formula::kSub || formula == Formula::kNeg;
  return sums || formula == Formula::kWhere ? Linearity::kSum : Linearity::kNone;
}

Term copy_as(const Term& x, DType dtype, Layout layout) {
  const DType arithmetic = is_float(x.dtype()) && x.is_number() ? DType::kF64 : arithmetic_type(x.dtype());
  return x.builder().emit(form::Map{Formula::kCopy, arithmetic}, {x}, {dtype, std::move(layout)});
}

}  // namespace

DType promoted_type(const std::vector<Term>& operands) {
  const Term* first_float = nullptr;
  bool has_fraction = false;
  // Among integers, tensors with dimensions outrank those without, which outrank numbers.
  std::array<DType, 3> by_standing = {DType::kBool, DType::kBool, DType::kBool};
  for (const Term& term : operands) {
    if (!is_float(term.dtype())) {
      DType& type = by_standing[term.is_number() ? 2 : static_cast<int>(term.ndim() == 0)];
      type = wider_integer(type, term.dtype());
    } else if (term.is_number()) {
      has_fraction = true;
    } else if (first_float == nullptr) {
      first_float = &term;
    } else if (first_float->dtype() != term.dtype()) {
      const bool first_is_wider = first_float->dtype() < term.dtype();
      const Term& narrower = first_is_wider ? term : *first_float;
      const std::string_view wider = name_of(first_is_wider ? first_float->dtype() : term.dtype());
      Complaint(term.builder(), "float-types-differ",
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

Term map(Formula formula, const std::vector<Term>& operands) {
  Builder& builder = builder_of(operands);
  if (std::all_of(operands.begin(), operands.end(), [](const Term& term) { return term.is_known(); })) {
    return fold(builder, formula, operands);
  }
  const bool of_numbers = std::all_of(operands.begin(), operands.end(), [](const Term& t) { return t.is_number(); });
  const bool chooses = formula == Formula::kWhere;
  DType dtype = of_numbers ? type_of_numbers(formula, operands)
                           : promoted_type({operands.begin() + (chooses ? 1 : 0), operands.end()});
  if (needs_floats(formula) && !is_float(dtype)) dtype = builder.default_float;
  if (dtype == DType::kBool && (formula == Formula::kNeg || formula == Formula::kSub)) {
    Complaint(builder, "wrong-type", "a bool tensor cannot be negated or subtracted")
        .help("cast it first, as in cast(mask, i64), or invert it with mask == 0")
        .raise();
  }

  int ndim = 0;
  for (const Term& term : operands) ndim = std::max(ndim, term.ndim());
  std::vector<Operand> described;
  described.reserve(operands.size());
  for (const Term& term : operands) described.push_back({term, consecutive(term.ndim(), ndim - term.ndim())});
  if (formula == Formula::kDiv) described[1].is_linear = false;
  if (chooses) {
    described[0].is_linear = false;
    if (operands[0].dtype() != DType::kBool)
      described[0].term = map(Formula::kNotEqual, {operands[0], Term(builder, Scalar())});
  }
  const Aligned aligned = align(builder, std::move(described), linearity_of(formula), true);
  return builder.emit(form::Map{formula, arithmetic_type(dtype)}, aligned.operands,
                      {is_comparison(formula) ? DType::kBool : dtype, aligned.result(aligned.factors), of_numbers});
}

Term operator-(const Term& x) { return map(Formula::kNeg, {x}); }
Term operator+(const Term& a, const Term& b) { return map(Formula::kAdd, {a, b}); }
Term operator-(const Term& a, const Term& b) { return map(Formula::kSub, {a, b}); }
Term operator*(const Term& a, const Term& b) { return map(Formula::kMul, {a, b}); }
Term operator/(const Term& a, const Term& b) { return map(Formula::kDiv, {a, b}); }
Term operator<(const Term& a, const Term& b) { return map(Formula::kLess, {a, b}); }
Term operator>(const Term& a, const Term& b) { return map(Formula::kGreater, {a, b}); }
Term equal(const Term& a, const Term& b) { return map(Formula::kEqual, {a, b}); }
Term where(const Term& condition, const Term& a, const Term& b) { return map(Formula::kWhere, {condition, a, b}); }

Term convert_to(const Term& x, DType dtype) {
  if (x.dtype() == dtype && !x.is_number()) return x;
  const Term value = x.builder().materialize(x);
  return copy_as(value, dtype, value.layout());
}

Term as_tensor(const Term& x) {
  if (!x.is_number()) return x;
  return convert_to(x, is_float(x.dtype()) ? x.builder().default_float : x.dtype());
}

Term widened(const Term& x) {
  return convert_to(x, arithmetic_type(is_float(x.dtype()) ? x.dtype() : x.builder().default_float));
}

Term fill(Builder& builder, const Term& number, DType dtype, Layout layout) {
  return copy_as(builder.materialize(number), dtype, std::move(layout));
}

Term expand(const Term& x, std::vector<Dim> dims) {
  Layout layout{std::move(dims), x.layout().placements};
  layout.renumber();
  return layout.equals(x.builder().mesh(), x.layout()) ? x : copy_as(x, x.dtype(), std::move(layout));
}

Term iota(Builder& builder, const Extent& count) {
  return builder.emit(form::Iota{}, {}, {DType::kI64, {{count}, std::vector<Placement>(builder.mesh().axis_count())}});
}

Term number(Builder& builder, const Extent& value) {
  const auto entry = [&](int rank) { return Scalar::integer(value.at(rank)); };
  return {builder, PerRank<Scalar>::tabulate(builder.mesh(), value.axes(), entry)};
}

PerRank<Scalar> known_value(const Term& number) {
  if (number.is_known()) return number.known();
  const Graph& graph = number.builder().graph;
  const Instruction* definer = &graph.definer(number.id());
  if (const auto* literal = std::get_if<form::Literal>(&definer->form)) return literal->value;
  // Numbers that are all known are folded, so each step has an operand that leads to a loop.
  const auto is_literal = [&](ValueId value) {
    return std::holds_alternative<form::Literal>(graph.definer(value).form);
  };
  while (std::holds_alternative<form::Map>(definer->form)) {
    definer = &graph.definer(*std::find_if_not(definer->operands.begin(), definer->operands.end(), is_literal));
  }
  const auto* end = std::get_if<form::LoopEnd>(&definer->form);
  throw MustUnroll{end != nullptr ? end->begin : graph.values[definer->results[0]].definer};
}

}  // namespace spmdrun
