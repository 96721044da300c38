#include "ops/primitives/align.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>
#include <utility>

#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

// A dimension of an operand.
struct Use {
  const ValueRef* value;
  int dim;

  const Dim& get() const { return value->dim(dim); }
};

[[noreturn]] void refuse_absent(const Builder& builder, const ValueRef& held, const ValueRef& other, int axis) {
  const Placement::Kind kind = other.placement(axis).kind;
  const std::string option = axis_option(builder.mesh(), only_axis(axis));
  DiagnosticBuilder error(builder, ErrorCode::kNotOnThisRank,
                          fmt::format("{}, but {}", describe(held, axis), describe(other, axis)));
  error.because("the operands are not held by the same ranks").trace(held, axis).trace(other, axis);
  if (kind == Placement::kOn) {
    const std::string sent = fmt::format("send({}, to={}{})", text_of(other), held.placement(axis).index, option);
    error.remedy("move them to the same rank", {{span_of(other), sent}});
  } else if (kind == Placement::kPartial && (builder.subject.name == "+" || builder.subject.name == "-")) {
    error.remedy("make both operands partial",
                 {{span_of(held), fmt::format("as_partial({}{})", text_of(held), option)}});
  } else {
    const AxisSet axes = held.layout().axes_where(Placement::kOn) & ~other.layout().axes_where(Placement::kOn);
    error.remedy_by_replicating("give every rank a copy", held, axes);
  }
  error.raise();
}

// If some operand is on(i), so is the result, and only that rank's piece of a varying operand counts.
void meet_on_holder(const Builder& builder, std::vector<Operand>& operands, int axis) {
  const auto held =
      std::ranges::find_if(operands, [&](const Operand& o) { return o.value.placement(axis).kind == Placement::kOn; });
  if (held == operands.end()) return;
  const Placement holder = held->value.placement(axis);
  for (Operand& operand : operands) {
    const Placement placement = operand.value.placement(axis);
    if (placement == holder || placement.kind == Placement::kReplicated || operand.value.is_number()) continue;
    if (placement.kind != Placement::kVarying) refuse_absent(builder, held->value, operand.value, axis);
    operand.value = only_on(operand.value, axis, holder.index);
  }
}

[[noreturn]] void refuse_sizes(const Builder& builder, Use a, Use b, int rank) {
  const auto shape = [&](Use use) { return to_string(use.value->layout().whole_shape(rank)); };
  const bool is_local = (a.get().whole.axes() | b.get().whole.axes()) != 0;
  DiagnosticBuilder(
      builder, ErrorCode::kShapeMismatch,
      fmt::format("{} cannot combine {} of shape {} with {} of shape {}{}", builder.subject.name, text_of(*a.value),
                  shape(a), text_of(*b.value), shape(b), is_local ? fmt::format(" on rank {}", rank) : ""))
      .because(fmt::format("dimension {} of the first is {}, and dimension {} of the second is {}", a.dim,
                           a.get().whole.at(rank), b.dim, b.get().whole.at(rank)))
      .help("make these two sizes equal")
      .raise();
}

[[noreturn]] void refuse_conflict(const Builder& builder, const ValueRef& a, const ValueRef& b, int axis_of_a,
                                  int axis_of_b, AxisSet to_gather, std::string why) {
  DiagnosticBuilder(builder, ErrorCode::kShardingConflict,
                    fmt::format("the shards do not match: {}, and {}", describe(a, axis_of_a), describe(b, axis_of_b)))
      .because(std::move(why))
      .trace(a, axis_of_a)
      .trace(b, axis_of_b)
      .remedy_by_replicating("give every rank all of one operand", b, to_gather)
      .raise();
}

// The size that two corresponding dimensions broadcast to, rank by rank.
Extent common_size(const Builder& builder, const Extent& so_far, Use first, Use use, bool broadcasts) {
  const Extent& size = use.get().whole;
  const auto stretched = [&](int rank) {
    const int64_t a = so_far.at(rank);
    const int64_t b = size.at(rank);
    if (a == b) return a;
    if (!broadcasts || (a != 1 && b != 1)) refuse_sizes(builder, first, use, rank);
    const Use& unit = a == 1 ? first : use;
    if (!unit.get().cuts.empty()) {
      const int axis = unit.get().cuts[0].axis;
      DiagnosticBuilder(
          builder, ErrorCode::kShardingConflict,
          fmt::format("a sharded dimension of size 1 does not broadcast, and {}", describe(*unit.value, axis)))
          .because("only one rank holds its single entry")
          .trace(*unit.value, axis)
          .remedy_by_replicating("gather it", *unit.value, unit.get().cut_axes())
          .raise();
    }
    return a == 1 ? b : a;
  };
  return Extent::tabulate(builder.mesh(), so_far.axes() | size.axes(), stretched).simplified(builder.mesh());
}

// The most finely cut of some corresponding dimensions, whose cuts the others' must begin.
Dim unify(const Builder& builder, const std::vector<Use>& uses, bool broadcasts) {
  if (uses.empty()) return 1;
  Use finest = uses[0];
  Dim dim = finest.get();
  for (const Use& use : uses) {
    const Dim& other = use.get();
    if (&use == uses.data() || (broadcasts && other.is_unit())) continue;
    if (!(broadcasts && dim.is_unit())) {
      dim.whole = common_size(builder, dim.whole, finest, use, broadcasts);
      for (size_t i = 0; i < std::min(dim.cuts.size(), other.cuts.size()); ++i) {
        const bool same_axis = dim.cuts[i].axis == other.cuts[i].axis;
        if (same_axis && dim.cuts[i].size.equals(builder.mesh(), other.cuts[i].size)) continue;
        refuse_conflict(
            builder, *finest.value, *use.value, dim.cuts[i].axis, other.cuts[i].axis,
            other.cut_axes() & ~other.prefix(i).cut_axes(),
            same_axis ? "the shards have different sizes, so a rank holds different entries of each operand"
                      : "different mesh axes shard this dimension, so a rank holds different entries of each operand");
      }
      if (other.cuts.size() <= dim.cuts.size()) continue;
    }
    finest = use;
    dim = other;
  }
  return dim;
}

Placement joint_placement(const Builder& builder, const std::vector<Operand>& operands, int axis) {
  const Operand* leader = operands.data();
  for (const Operand& operand : operands) {
    const Placement have = leader->value.placement(axis);
    const Placement placement = operand.value.placement(axis);
    if (have.kind == Placement::kReplicated || placement.kind == Placement::kOn) {
      leader = &operand;
    } else if (have.kind == Placement::kSharded && placement.kind == Placement::kSharded &&
               leader->factors[have.index] != operand.factors[placement.index]) {
      refuse_conflict(
          builder, leader->value, operand.value, axis, axis, only_axis(axis),
          "the sharded dimensions do not correspond, so a rank lacks some of the entries that it has to combine");
    }
  }
  return leader->value.placement(axis);
}

bool passes(Linearity linearity, ReduceOp op) {
  if (linearity == Linearity::kRearrange) return true;
  if (op == ReduceOp::kSum) return linearity == Linearity::kProduct || linearity == Linearity::kSum;
  return linearity == (op == ReduceOp::kMax ? Linearity::kMax : Linearity::kMin);
}

std::string why_not_linear(const std::string& name, ReduceOp op) {
  if (op != ReduceOp::kSum) return fmt::format("each rank has only the {} of its own shard", name_of(op));
  if (std::isalpha(static_cast<unsigned char>(name[0])) != 0)
    return fmt::format("{0}(a) + {0}(b) is not {0}(a + b)", name);
  return "each rank has only a partial sum, and this operation is not linear in it";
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
           std::ranges::find(instruction.operands, value.id()) != instruction.operands.end();
  };
  return builder.zero_inputs.contains(value.id()) && std::ranges::none_of(builder.graph.instructions, uses_it);
}

[[noreturn]] void refuse_counted_per_rank(const Builder& builder, const ValueRef& partial, const ValueRef& other,
                                          int axis) {
  const bool is_gradient = is_placed_by_gradient(partial, axis);
  DiagnosticBuilder error(builder, ErrorCode::kCountedPerRank,
                          fmt::format("{} {} {}", text_of(other),
                                      is_gradient ? "is combined with a gradient that has not been synchronized:"
                                                  : "would be counted once for each rank, because",
                                      describe(partial, axis)));
  error
      .because(is_gradient ? "each rank has only a partial sum of the gradient"
                           : "every rank includes it in its own partial sum, and the partial sums are added up later")
      .trace(partial, axis)
      .remedy_by_replicating("reduce first", partial, only_axis(axis));
  const bool sums = partial.placement(axis).op == ReduceOp::kSum;
  if (sums && is_unused_zero_input(builder, other)) {
    error.or_else(
        fmt::format("to accumulate partial sums and reduce them once, start from zeros_like({}) in a step: an input "
                    "does not count as zeros, even with `init: zeros`",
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

// Refuses operands that are partial along `axis` unless the operation is linear in them.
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
                        "both are partial, and each rank would combine only its own two partial results");
    }
    if (first == nullptr) first = &operand;
  }
  if (first == nullptr) return;
  for (const Operand& operand : operands) {
    const Placement::Kind kind = operand.value.placement(axis).kind;
    if (kind == Placement::kPartial) continue;
    if (kind != Placement::kReplicated) {
      refuse_not_linear(
          builder, first->value, axis, only_axis(axis),
          describe(operand.value, axis) + ", so each shard would be combined with only one rank's partial result");
    }
    if (linearity == Linearity::kProduct && is_unbounded_factor(builder, operand)) {
      refuse_not_linear(builder, first->value, axis, only_axis(axis),
                        "the partial sums would become infinite, and their total would be NaN");
    }
    if (linearity != Linearity::kProduct && operand.is_linear && !builder.graph.values[operand.value.id()].is_zero) {
      refuse_counted_per_rank(builder, first->value, operand.value, axis);
    }
  }
}

}  // namespace

Layout Aligned::result(std::vector<Dim> dims, ReduceOp op) const {
  Layout layout{std::move(dims), placements};
  for (Placement& placement : layout.placements) {
    if (placement.kind == Placement::kSharded) placement = Placement::partial(op);
  }
  layout.renumber();
  return layout;
}

Aligned align(Builder& builder, std::vector<Operand> operands, Linearity linearity, Broadcast broadcast) {
  const bool broadcasts = broadcast == Broadcast::kYes;
  const int axes = builder.mesh().axis_count();
  for (Operand& operand : operands) operand.value = builder.materialize(operand.value);
  for (int axis = 0; axis < axes; ++axis) meet_on_holder(builder, operands, axis);

  std::vector<std::vector<Use>> uses;
  for (const Operand& operand : operands) {
    for (int d = 0; d < operand.value.ndim(); ++d) {
      if (operand.factors[d] == kOwnDimension) continue;
      uses.resize(std::max<size_t>(uses.size(), operand.factors[d] + 1));
      uses[operand.factors[d]].push_back({&operand.value, d});
    }
  }
  Aligned aligned;
  for (const std::vector<Use>& same : uses) aligned.factors.push_back(unify(builder, same, broadcasts));
  for (int axis = 0; axis < axes; ++axis) {
    check_partials(builder, operands, linearity, axis);
    aligned.placements.push_back(joint_placement(builder, operands, axis));
  }
  for (const Operand& operand : operands) {
    ValueRef value = operand.value;
    for (int d = 0; d < value.ndim(); ++d) {
      if (operand.factors[d] == kOwnDimension || (broadcasts && value.dim(d).is_unit())) continue;
      const Dim& factor = aligned.factors[operand.factors[d]];
      if (value.dim(d).cuts.size() < factor.cuts.size()) value = cut_locally(value, d, factor);
    }
    aligned.operands.push_back(std::move(value));
  }
  return aligned;
}

std::vector<int> consecutive(int count, int first) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void require_whole(const ValueRef& x, int dim) {
  if (x.dim(dim).cuts.empty()) return;
  const int axis = x.dim(dim).cuts[0].axis;
  DiagnosticBuilder(
      x.builder(), ErrorCode::kNeedsWholeDimension,
      fmt::format("{} needs all of dimension {}, but {}", x.builder().subject.name, dim, describe(x, axis)))
      .because("each rank would see only its own shard of that dimension")
      .trace(x, axis)
      .remedy_by_replicating("gather first", x, x.dim(dim).cut_axes())
      .raise();
}

void require_complete(const ValueRef& x) {
  for (const int axis : axes_in(x.layout().axes_where(Placement::kPartial))) {
    check_partials(x.builder(), {{x, {}}}, Linearity::kNone, axis);
  }
}

}  // namespace spmdrun
