// Elementwise: type promotion, placement, gradients, f64 evaluation, error bounds and cost.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <stdexcept>
#include <utility>

#include "ops/ir/arithmetic.h"
#include "ops/primitives/align.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

Builder& builder_of(const std::vector<ValueRef>& operands) {
  return std::ranges::find_if(operands, &ValueRef::has_builder)->builder();
}

ValueRef fold(Builder& builder, ElementwiseOp formula, const std::vector<ValueRef>& operands) {
  AxisSet axes = 0;
  for (const ValueRef& operand : operands) axes |= operand.known().axes();
  const auto result_on = [&](int rank) {
    std::vector<Scalar> values;
    values.reserve(operands.size());
    for (const ValueRef& operand : operands) values.push_back(operand.known().at(rank));
    if (const std::optional<Scalar> result = calculate(formula, values)) return *result;
    if (makes_number_an_integer(formula)) {
      refuse(ErrorCode::kBadArithmetic, builder.location().span,
             fmt::format("{} turns a number into a 64-bit integer, but {} does not fit in one", name_of(formula),
                         values[0].to_string()),
             "to get a float, make the number a tensor first, as in cast(n, f64)");
    }
    const bool by_zero = values.size() == 2 && values[1].as_real() == 0;
    refuse(ErrorCode::kBadArithmetic, builder.location().span,
           fmt::format("this {}{}", by_zero ? "divides by zero" : "overflows a 64-bit integer",
                       axes != 0 ? fmt::format(" on rank {}", rank) : ""),
           by_zero ? "change the divisor" : "write one of the numbers as a float, such as 2.0");
  };
  const auto results = PerRank<Scalar>::tabulate(builder.mesh(), axes, result_on);
  if (axes == 0 || std::ranges::none_of(results.entries(), &Scalar::is_real)) return {builder, results};
  // `2 ** -rank()` is an integer on rank 0 alone, and a value has one type.
  return {builder, PerRank<Scalar>::tabulate(builder.mesh(), axes,
                                             [&](int rank) { return Scalar::real(results.at(rank).as_real()); })};
}

DType type_of_numbers(ElementwiseOp formula, const std::vector<ValueRef>& operands) {
  if (is_comparison(formula)) return DType::kBool;
  if (makes_number_an_integer(formula)) return DType::kI64;
  const auto values = operands.begin() + (formula == ElementwiseOp::kWhere ? 1 : 0);
  const auto is_real = [](const ValueRef& operand) { return is_float(operand.dtype()); };
  if (needs_floats(formula) || std::any_of(values, operands.end(), is_real)) return DType::kF64;
  if (formula != ElementwiseOp::kPow) return DType::kI64;
  // The exponent's sign decides whether a power of integers is one.
  const PerRank<Scalar> exponent = known_value(operands[1]);
  return std::ranges::any_of(exponent.entries(), [](Scalar e) { return e.as_real() < 0; }) ? DType::kF64 : DType::kI64;
}

DType wider_integer(DType a, DType b) {
  if (a == b || b == DType::kBool) return a;
  if (a == DType::kBool) return b;
  if (byte_size(a) != byte_size(b)) return byte_size(a) > byte_size(b) ? a : b;
  return signed_type_wider_than(byte_size(a));  // one is signed and the other is not
}

Linearity linearity_of(ElementwiseOp formula) {
  if (info_of(formula).has(ElementwiseInfo::kProduct)) return Linearity::kProduct;
  return info_of(formula).has(ElementwiseInfo::kLinear) ? Linearity::kSum : Linearity::kNone;
}

ValueRef copy_as(const ValueRef& x, DType dtype, Layout layout) {
  const DType arithmetic = is_float(x.dtype()) && x.is_number() ? DType::kF64 : arithmetic_type(x.dtype());
  return x.builder().emit(op::Elementwise{ElementwiseOp::kCopy, arithmetic}, {x}, {dtype, std::move(layout)});
}

ValueRef slope_of_gelu_tanh_slope(const ValueRef& x) {
  const ValueRef tanh = map(ElementwiseOp::kTanh, {kGeluTanhScale * x * (1 + kGeluTanhCubic * x * x)});
  const ValueRef inner_slope = kGeluTanhScale * (1 + 3 * kGeluTanhCubic * x * x);
  return (1 - tanh * tanh) *
         (inner_slope + 3 * kGeluTanhScale * kGeluTanhCubic * x * x - x * tanh * inner_slope * inner_slope);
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

// The gradient for one operand, before it is summed over the dimensions that were broadcast.
ValueRef formula_vjp(ElementwiseOp formula, const VjpContext& context) {
  using enum ElementwiseOp;
  const ValueRef& gradient = context.gradient;
  const size_t position = context.position;
  const bool is_first = position == 0;
  const auto operand = [&](size_t i) { return context.operand(i); };
  const auto y = [&] { return context.result(); };
  switch (formula) {
    case kCopy:
    case kAdd:
      return gradient;
    case kNeg:
      return -gradient;
    case kSub:
      return is_first ? gradient : -gradient;
    case kRelu:
      return where(y() > 0, gradient, 0);
    case kMul:
      return gradient * operand(1 - position);
    case kDiv:
      // Dividing by a known zero is refused for a partial gradient, and multiplying by a tensor is not.
      if (is_first)
        return operand(1).is_known_to_be(0) ? gradient / convert_to(operand(1), gradient.dtype())
                                            : gradient / operand(1);
      return -(gradient * (y() / operand(1)));
    case kMod:
      return is_first ? gradient : -(gradient * map(kFloorDiv, {operand(0), operand(1)}));
    case kPow:
      return gradient * slope_of_power(operand(0), operand(1), is_first);
    case kMaximum:
    case kMinimum: {
      const ValueRef mine = operand(position);
      const ValueRef other = operand(1 - position);
      const ValueRef loses = formula == kMaximum ? mine < other : mine > other;
      const ValueRef share = where(equal(mine, other), gradient * 0.5, gradient);
      return where(loses, 0, share);
    }
    case kWhere:
      return position == 1 ? where(operand(0), gradient, 0) : where(operand(0), 0, gradient);
    case kExp:
      return gradient * y();
    case kSqrt:
      return gradient * (0.5 / y());
    case kRsqrt:
      return gradient * (-0.5 * y() * y() * y());
    case kTanh:
      return gradient * (1 - y() * y());
    case kSigmoid:
      return gradient * (y() * (1 - y()));
    case kErf: {
      const ValueRef x = operand(0);
      return gradient * (2 * std::numbers::inv_sqrtpi * map(kExp, {-(x * x)}));
    }
    case kSoftplus:
      return gradient * map(kSigmoid, {operand(0)});
    case kAbs:
      return gradient * convert_to(map(kSign, {operand(0)}), gradient.dtype());
    case kLog:
      return gradient * (1 / operand(0));
    case kSin:
      return gradient * map(kCos, {operand(0)});
    case kCos:
      return gradient * -map(kSin, {operand(0)});
    case kSilu: {
      const ValueRef x = operand(0);
      const ValueRef gate = map(kSigmoid, {x});
      return gradient * (gate * (1 + x * (1 - gate)));
    }
    case kGelu:
      return gradient * map(kGeluSlope, {operand(0)});
    case kGeluTanh:
      return gradient * map(kGeluTanhSlope, {operand(0)});
    case kGeluSlope: {
      const ValueRef x = operand(0);
      return gradient * (kInverseSqrt2Pi * map(kExp, {-0.5 * x * x}) * (2 - x * x));
    }
    case kGeluTanhSlope:
      return gradient * slope_of_gelu_tanh_slope(operand(0));
    case kSign:
    case kRound:
    case kFloor:
    case kCeil:
    case kFloorDiv:
    case kLess:
    case kLessEqual:
    case kGreater:
    case kGreaterEqual:
    case kEqual:
    case kNotEqual:
    case kRandomBits:
      break;
  }
  throw std::logic_error("a gradient reached a formula that has none");
}

eval::Cells evaluate_numbers(ElementwiseOp formula, const eval::Work& work) {
  std::vector<Scalar> numbers;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    const eval::Cell cell = work.cells(i)[0];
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
  if (is_float(work.result().dtype)) return {eval::Cell{.real = result->as_real()}};
  return {eval::Cell{.integer = result->as_integer()}};
}

// With the formula a constant, its switch folds away.
template <int kFormula>
[[gnu::flatten]] void apply_to_chunk(const eval::Chunk& chunk, eval::Cell* out) {
  const auto [a, b, c] = chunk.operands;
  for (int64_t i = 0, count = chunk.count; i < count; ++i)
    out[i].real = apply(static_cast<ElementwiseOp>(kFormula), a[i].real, b[i].real, c[i].real);
}

eval::Cells evaluate_reals(ElementwiseOp formula, const eval::Work& work) {
  static constexpr auto kLoops = []<int... kFormulas>(std::integer_sequence<int, kFormulas...>) {
    return std::array{&apply_to_chunk<kFormulas>...};
  }
  (std::make_integer_sequence<int, kElementwiseOpCount>());
  const DType dtype = work.result().dtype;
  eval::Cells result(element_count(work.result_shape()));
  eval::for_each_chunk(work, DType::kF64, [&](const eval::Chunk& chunk) {
    eval::Cell* out = &result[chunk.begin];
    kLoops[static_cast<int>(formula)](chunk, out);
    for (int64_t i = 0; !is_float(dtype) && i < chunk.count; ++i) out[i].integer = eval::truncated(dtype, out[i].real);
  });
  return result;
}

eval::Cells evaluate_integers(ElementwiseOp formula, const eval::Work& work) {
  const DType dtype = work.result().dtype;
  eval::Cells result(element_count(work.result_shape()));
  eval::for_each_chunk(work, DType::kI64, [&](const eval::Chunk& chunk) {
    const auto [a, b, c] = chunk.operands;
    for (int64_t i = 0; i < chunk.count; ++i) {
      if (divides_by_zero(formula, b[i].integer)) {
        refuse(ErrorCode::kBadArithmetic, work.span(),
               fmt::format("`{}` divides an integer by zero", name_of(formula)));
      }
      const int64_t value = apply(formula, a[i].integer, b[i].integer, c[i].integer);
      result[chunk.begin + i] = is_float(dtype) ? eval::Cell{.real = static_cast<double>(value)}
                                                : eval::Cell{.integer = eval::wrapped(dtype, value)};
    }
  });
  return result;
}

}  // namespace

DType promoted_type(const std::vector<ValueRef>& operands) {
  const ValueRef* first_float = nullptr;
  bool has_fraction = false;
  // Among integers, tensors with dimensions outrank those without, which outrank numbers.
  std::array<DType, 3> by_category = {DType::kBool, DType::kBool, DType::kBool};
  for (const ValueRef& operand : operands) {
    if (!is_float(operand.dtype())) {
      DType& type = by_category[operand.is_number() ? 2 : static_cast<int>(operand.ndim() == 0)];
      type = wider_integer(type, operand.dtype());
    } else if (operand.is_number()) {
      has_fraction = true;
    } else if (first_float == nullptr) {
      first_float = &operand;
    } else if (first_float->dtype() != operand.dtype()) {
      const bool first_is_wider = largest_finite(first_float->dtype()) > largest_finite(operand.dtype());
      const ValueRef& narrower = first_is_wider ? operand : *first_float;
      const std::string_view wider = name_of(first_is_wider ? first_float->dtype() : operand.dtype());
      const auto cast = [](const ValueRef& x, std::string_view type) {
        return Edit{span_of(x), fmt::format("cast({}, {})", text_of(x), type)};
      };
      const bool are_float8 = is_float8(first_float->dtype()) && is_float8(operand.dtype());
      const std::string_view usual = name_of(operand.builder().default_float);
      DiagnosticBuilder(operand.builder(), ErrorCode::kFloatTypesDiffer,
                        fmt::format("{} is {}, but {} is {}", text_of(*first_float), name_of(first_float->dtype()),
                                    text_of(operand), name_of(operand.dtype())))
          .because("float types are never converted without an explicit cast")
          .remedy(are_float8 ? "cast both operands" : "cast one operand",
                  are_float8 ? std::vector{cast(*first_float, usual), cast(operand, usual)}
                             : std::vector{cast(narrower, wider)})
          .raise();
    }
  }
  if (first_float != nullptr) return first_float->dtype();
  if (has_fraction) return builder_of(operands).default_float;
  const auto* found = std::ranges::find_if(by_category, is_integer);
  return found == by_category.end() ? DType::kBool : *found;
}

ValueRef map(ElementwiseOp formula, const std::vector<ValueRef>& operands) {
  Builder& builder = builder_of(operands);
  if (std::ranges::all_of(operands, &ValueRef::is_known)) return fold(builder, formula, operands);
  const bool of_numbers = std::ranges::all_of(operands, &ValueRef::is_number);
  const bool chooses = formula == ElementwiseOp::kWhere;
  DType dtype = of_numbers ? type_of_numbers(formula, operands)
                           : promoted_type({operands.begin() + (chooses ? 1 : 0), operands.end()});
  if (needs_floats(formula) && !is_float(dtype)) dtype = builder.default_float;
  if (dtype == DType::kBool && (formula == ElementwiseOp::kNeg || formula == ElementwiseOp::kSub)) {
    refuse(ErrorCode::kWrongType, builder.location().span, "a bool tensor cannot be negated or subtracted",
           "cast it first, as in cast(mask, i64), or invert it with mask == 0");
  }

  int ndim = 0;
  for (const ValueRef& operand : operands) ndim = std::max(ndim, operand.ndim());
  std::vector<Operand> inputs;
  inputs.reserve(operands.size());
  for (const ValueRef& operand : operands)
    inputs.push_back({operand, consecutive(operand.ndim(), ndim - operand.ndim())});
  if (formula == ElementwiseOp::kDiv) inputs[1].is_linear = false;
  if (!of_numbers && !is_float(dtype) && divides_by_zero(formula, int64_t{0}))
    inputs[1].value = guarded(operands[1], 1);
  // All ranks compute every number, also those that do not take this step.
  if (of_numbers && (formula == ElementwiseOp::kDiv || divides_by_zero(formula, int64_t{0})) &&
      (operands[1].varying_axes() & builder.active().axes()) != 0 && !operands[1].is_known())
    inputs[1].value = where(number(builder, builder.active().table()) > 0, operands[1], 1);
  if (chooses) {
    inputs[0].is_linear = false;
    if (operands[0].dtype() != DType::kBool)
      inputs[0].value = map(ElementwiseOp::kNotEqual, {operands[0], ValueRef(builder, Scalar())});
  }
  const Aligned aligned = align(builder, std::move(inputs), linearity_of(formula), Broadcast::kYes);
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
  Layout layout = with_dims(x, std::move(dims)).layout;
  return layout.equals(x.builder().mesh(), x.layout()) ? x : copy_as(x, x.dtype(), std::move(layout));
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
  // Numbers that are all known are folded, so each step has an operand that leads to a loop or a tensor.
  const auto is_literal = [&](ValueId value) { return std::holds_alternative<op::Literal>(graph.definer(value).op); };
  for (;;) {
    if (std::holds_alternative<op::Elementwise>(definer->op)) {
      definer = &graph.definer(*std::ranges::find_if_not(definer->operands, is_literal));
    } else if (std::holds_alternative<op::EndIf>(definer->op)) {
      definer = &graph.definer(graph.instructions[graph.body(*definer).begin].operands[0]);
    } else {
      break;
    }
  }
  if (std::holds_alternative<op::Item>(definer->op)) {
    const Location& location = number.builder().location();
    throw Refusal(Diagnostic{ErrorCode::kBadArgument,
                             "this needs a number that is known before the run, but this number depends on a tensor",
                             location.span,
                             "shapes, counts and list indices cannot depend on data: move this step into the branches, "
                             "where the number is known",
                             "",
                             {{graph.location(*definer).span, "it depends on this condition"}}});
  }
  const bool is_final = std::holds_alternative<op::Yield>(definer->op);
  throw MustUnroll{is_final ? graph.body(*definer).begin : graph.values[definer->results[0]].definer};
}

template <>
ValueRef vjp(const op::Elementwise& map, VjpContext& context) {
  const ValueRef broadcast = formula_vjp(map.formula, context);
  const ValueRef gradient = sum_to(broadcast, context.operand_dims());
  // An 8-bit float would flush most gradients to zero, so its gradient stays as it arrives.
  const DType dtype = context.operand_type().dtype;
  return is_float8(dtype) ? gradient : convert_to(gradient, dtype);
}

template <>
eval::Cells evaluate_piece(const op::Elementwise& map, const eval::Work& work) {
  if (work.result().is_number) return evaluate_numbers(map.formula, work);
  return is_float(map.arithmetic) ? evaluate_reals(map.formula, work) : evaluate_integers(map.formula, work);
}

double formula_error(ElementwiseOp formula, DType arithmetic, double a, double exact) {
  // In roundoffs, of which an ulp is one or two. CUDA's worst function among ours, erfc, is within 5 ulps.
  constexpr double kLibraryError = 16;
  constexpr double kArithmeticError = 4;
  if (!can_round(formula)) return 0;
  const double unit = unit_roundoff(arithmetic);
  const double size = std::fabs(exact);
  const double reach = std::min(std::fabs(a), 16.0);
  // An exponential inside a formula may overflow where the result is merely tiny.
  const auto library = [&](double scale) {
    return kLibraryError * unit * scale + 0x1p20 * eval::least_normal(arithmetic);
  };
  // These may be further off than a few roundoffs of the result.
  switch (formula) {
    case ElementwiseOp::kSin:
    case ElementwiseOp::kCos:
      return library(size + std::min(reach, 1.0) / 8);
    case ElementwiseOp::kPow:
      return library(size > 0 ? size * (1 + std::fabs(std::log(size)) / 4) : 0);
    case ElementwiseOp::kGelu:
    case ElementwiseOp::kGeluTanh:
      return library(size + reach);
    case ElementwiseOp::kGeluSlope:
      return library(1);
    case ElementwiseOp::kGeluTanhSlope:
      return library(1 + reach * reach * reach / 16);
    default:
      // IEEE 754 rounds a square root correctly, as it does arithmetic.
      if (is_function(formula) && formula != ElementwiseOp::kSqrt) return library(size);
      return kArithmeticError * unit * size + eval::least_normal(arithmetic);
  }
}

template <>
KernelDemand demand_of(const ElementwiseKernel& map) {
  // What is broadcast is read once.
  const auto elements = [&](const int64_t* strides) {
    double count = 1;
    for (int d = 0; d < map.ndim; ++d) {
      if (strides == nullptr || strides[d] != 0) count *= static_cast<double>(map.shape[d]);
    }
    return count;
  };
  KernelDemand demand{elements(nullptr), elements(nullptr) * byte_size(map.out_dtype)};
  for (int i = 0; i < operand_count(map.formula); ++i) {
    demand.bytes += elements(map.operands[i].strides) * byte_size(map.operands[i].dtype);
  }
  if (is_function(map.formula)) demand.functions = demand.elements;
  return demand;
}

template <>
KernelDemand demand_of(const FusedKernel& kernel) {
  using Node = FusedComputation::Node;
  const FusedComputation& fused = *kernel.computation;
  KernelDemand demand;
  for (const auto* tensors : {&fused.inputs, &fused.outputs}) {
    for (const FusedComputation::Tensor& tensor : *tensors) {
      double bytes = byte_size(tensor.dtype);
      for (size_t d = 0; d < fused.shape.size(); ++d)
        bytes *= tensor.strides[d] == 0 ? 1 : static_cast<double>(fused.shape[d]);
      demand.bytes += bytes;
    }
  }
  for (const Node& node : fused.nodes) {
    if (node.kind != Node::kElementwise && node.kind != Node::kReduce) continue;
    const bool is_short = node.is_per_row && node.kind == Node::kElementwise;
    const int64_t elements = fused.elements() / (is_short ? fused.shape.back() : 1);
    demand.elements += static_cast<double>(elements);
    if (node.kind == Node::kElementwise && is_function(node.formula)) demand.functions += static_cast<double>(elements);
  }
  return demand;
}

}  // namespace spmdrun
