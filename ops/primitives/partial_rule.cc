// The part of the placement rule that decides which partial values pass.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "ops/primitives/align.h"
#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

bool passes(Linearity linearity, ReduceOp op) {
  if (linearity == Linearity::kRearrange) return true;
  if (op == ReduceOp::kSum) return linearity == Linearity::kProduct || linearity == Linearity::kSum;
  return linearity == (op == ReduceOp::kMax ? Linearity::kMax : Linearity::kMin);
}

std::string why_not_linear(const std::string& name, ReduceOp op) {
  if (op != ReduceOp::kSum) return fmt::format("each rank has only the {} of its own block", name_of(op));
  if (std::isalpha(static_cast<unsigned char>(name[0])) != 0)
    return fmt::format("{0}(a) + {0}(b) is not {0}(a + b)", name);
  return "each rank has only one term of the sum, and this is not linear in it";
}

[[noreturn]] void refuse_not_linear(const Builder& builder, const ValueRef& partial, int axis, AxisSet to_reduce,
                                    const std::string& why) {
  const std::string_view whole = partial.placement(axis).op == ReduceOp::kSum ? "sum" : "result";
  DiagnosticBuilder(builder, ErrorCode::kPartialNotLinear,
                    fmt::format("{} needs the whole {}, but {}", builder.subject.name, whole, describe(partial, axis)))
      .because(why)
      .trace(partial, axis)
      .remedy_by_replicating("reduce first", partial, to_reduce)
      .raise();
}

// A weight that starts at zero has been used by the time that it is updated. An accumulator has not.
bool is_unused_zero_input(const Builder& builder, const ValueRef& value) {
  const auto uses_it = [&](const Instruction& instruction) {
    return !std::holds_alternative<op::Probe>(instruction.op) &&
           std::find(instruction.operands.begin(), instruction.operands.end(), value.id()) !=
               instruction.operands.end();
  };
  return builder.zero_inputs.contains(value.id()) &&
         std::none_of(builder.graph.instructions.begin(), builder.graph.instructions.end(), uses_it);
}

[[noreturn]] void refuse_counted_per_rank(const Builder& builder, const ValueRef& partial, const ValueRef& other,
                                          int axis) {
  const bool is_gradient = is_placed_by_gradient(partial, axis);
  DiagnosticBuilder error(builder, ErrorCode::kCountedPerRank,
                          fmt::format("{} {} {}", text_of(other),
                                      is_gradient ? "meets a gradient that has not been reduced:"
                                                  : "would be counted once for each rank, because",
                                      describe(partial, axis)));
  error
      .because(is_gradient ? "each rank has only its own term of the gradient"
                           : "every rank puts it into its own term, and the terms are summed later")
      .trace(partial, axis)
      .remedy_by_replicating("reduce first", partial, only_axis(axis));
  const bool sums = partial.placement(axis).op == ReduceOp::kSum;
  if (sums && is_unused_zero_input(builder, other)) {
    error.or_else(
        fmt::format("to add up terms and reduce them once, start from zeros_like({}) in a step: an input does not "
                    "count as zeros, whatever its init",
                    text_of(other)));
  } else if (sums && !other.is_number() && !is_gradient) {
    // A weight that meets its own unreduced gradient is not meant to become a term.
    error.or_else(fmt::format("count it once with as_partial({}{})", text_of(other),
                              axis_option(builder.mesh(), only_axis(axis))));
  }
  error.raise();
}

// Multiplying by infinity, or dividing by zero, turns terms of both signs into NaN.
bool is_unbounded_factor(const Builder& builder, const Operand& operand) {
  const auto* literal = std::get_if<op::Literal>(&builder.graph.definer(operand.value.id()).op);
  if (literal == nullptr) return false;
  const double value = literal->value.at(0).as_real();
  return operand.is_linear ? !std::isfinite(value) : value == 0;
}

}  // namespace

void check_partials(const Builder& builder, const std::vector<Operand>& operands, Linearity linearity, int axis) {
  const Operand* first = nullptr;
  for (const Operand& operand : operands) {
    const Placement placement = operand.value.placement(axis);
    if (placement.kind != Placement::kPartial) continue;
    if (!operand.is_linear || !passes(linearity, placement.op)) {
      refuse_not_linear(builder, operand.value, axis, operand.value.layout().axes_where(Placement::kPartial),
                        why_not_linear(builder.subject.name, placement.op));
    }
    if (first != nullptr && (linearity == Linearity::kProduct || first->value.placement(axis) != placement)) {
      refuse_not_linear(builder, operand.value, axis, only_axis(axis),
                        "both are partial, and each rank would combine only its own two terms");
    }
    if (first == nullptr) first = &operand;
  }
  if (first == nullptr) return;
  for (const Operand& operand : operands) {
    const Placement::Kind kind = operand.value.placement(axis).kind;
    if (kind == Placement::kPartial) continue;
    if (kind != Placement::kReplicated) {
      refuse_not_linear(builder, first->value, axis, only_axis(axis),
                        describe(operand.value, axis) + ", so each block would meet only one rank's term");
    }
    if (linearity == Linearity::kProduct) {
      if (!is_unbounded_factor(builder, operand)) continue;
      refuse_not_linear(builder, first->value, axis, only_axis(axis),
                        "the terms would become infinite, and their sum NaN");
    }
    if (operand.is_linear && !builder.graph.values[operand.value.id()].is_zero) {
      refuse_counted_per_rank(builder, first->value, operand.value, axis);
    }
  }
}

void require_complete(const ValueRef& x) {
  for (const int axis : axes_in(x.layout().axes_where(Placement::kPartial))) {
    check_partials(x.builder(), {{x, {}}}, Linearity::kNone, axis);
  }
}

}  // namespace spmdrun
