// Branches, and the choice between the values that two of them give.
#include <algorithm>
#include <map>

#include "ops/ir/element.h"
#include "ops/primitives/primitives.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

bool is_known_as_zeros(const ValueRef& x) {
  return x.is_known() ? x.is_known_to_be(0) : x.builder().graph.values[x.id()].is_zero;
}

// A number that only the run knows is a count, which 32 bits hold.
bool does_not_wrap(const ValueRef& number, DType dtype) {
  if (!number.is_known()) return byte_size(dtype) >= 4;
  return std::ranges::all_of(number.known().entries(), [&](const Scalar& entry) {
    return as_stored(dtype, entry.as_integer()) == entry.as_integer();
  });
}

// Only 0 stands for a tensor of any shape, as it does in the state of an optimizer.
std::optional<ValueRef> number_as_tensor(const ValueRef& number, const ValueRef& tensor) {
  Builder& builder = tensor.builder();
  if (number.is_known_to_be(0)) return zeros_of(builder, tensor.type());
  const bool fits = is_float(tensor.dtype()) || number.dtype() == tensor.dtype() || number.dtype() == DType::kBool ||
                    (is_integer(number.dtype()) && is_integer(tensor.dtype()) && does_not_wrap(number, tensor.dtype()));
  if (!fits || tensor.ndim() != 0) return std::nullopt;
  return convert_to(number, tensor.dtype());
}

// The layout that x can share with `other`. Zeros are terms of any sum, and any piece is a varying one.
Layout relaxed_layout(const ValueRef& x, const ValueRef& other) {
  if ((x.varying_axes() | other.varying_axes()) != 0) {
    const AxisSet varying = other.layout().as_pieces().axes_where(Placement::kVarying);
    return with_placement(x.layout().as_pieces(), varying & x.layout().axes_where(Placement::kReplicated),
                          Placement::varying());
  }
  Layout layout = x.layout();
  for (const int axis : axes_in(is_known_as_zeros(x) ? layout.axes_where(Placement::kReplicated) : 0)) {
    if (other.placement(axis) == Placement::partial()) layout.placements[axis] = Placement::partial();
  }
  return layout;
}

}  // namespace

void begin_branch(const ValueRef& condition) { condition.builder().emit_several(op::If{}, {condition}, {}); }

std::vector<ValueRef> end_branch(Builder& builder, std::vector<ValueRef> values) {
  const Graph& graph = builder.graph;
  const int begin = graph.regions[graph.open_region()].begin;
  std::map<ValueId, size_t> positions;
  std::vector<ValueRef> operands;
  std::vector<Type> types;
  for (const ValueRef& value : values) {
    if (value.is_known() || graph.values[value.id()].definer < begin) continue;
    if (!positions.emplace(value.id(), operands.size()).second) continue;
    operands.push_back(value);
    types.push_back(value.type());
  }
  const std::vector<ValueRef> results = builder.emit_several(op::EndIf{}, operands, std::move(types));
  for (ValueRef& value : values) {
    const auto position = positions.find(value.id());
    if (position == positions.end()) continue;
    builder.graph.values[results[position->second].id()].is_zero = is_known_as_zeros(value);
    value = results[position->second];
  }
  return values;
}

void refuse_unless_unrolled(const ValueRef& condition, Diagnostic error) {
  const Graph& graph = condition.builder().graph;
  try {
    if (condition.is_number()) known_value(condition);
  } catch (const MustUnroll& needed) {
    if (!graph.body(graph.instructions[needed.loop_begin]).is_open()) throw;
  } catch (const Refusal&) {
    // A tensor decides it, which `error` explains better.
  }
  throw Refusal(std::move(error));
}

ValueRef zeros_of(Builder& builder, const Type& type) {
  if (!type.is_number) return fill(builder, 0, type.dtype, type.layout);
  if (type.dtype == DType::kBool) return {builder, Scalar::truth(false)};
  return {builder, is_float(type.dtype) ? Scalar::real(0) : Scalar::integer(0)};
}

std::optional<std::pair<ValueRef, ValueRef>> with_common_type(const ValueRef& a, const ValueRef& b) {
  if (a.is_number() && b.is_number()) {
    if (a.dtype() == b.dtype()) return std::pair(a, b);
    const ValueRef zero = is_float(a.dtype()) || is_float(b.dtype()) ? ValueRef(0.0) : ValueRef(0);
    ValueRef first = a + zero;
    return std::pair(std::move(first), b + zero);
  }
  if (a.is_number() || b.is_number()) {
    const std::optional<ValueRef> tensor = a.is_number() ? number_as_tensor(a, b) : number_as_tensor(b, a);
    if (!tensor) return std::nullopt;
    return a.is_number() ? with_common_type(*tensor, b) : with_common_type(a, *tensor);
  }
  const Mesh& mesh = a.builder().mesh();
  if (a.dtype() != b.dtype()) return std::nullopt;
  if (a.layout().equals(mesh, b.layout())) return std::pair(a, b);
  if (const RankSet& active = a.builder().active(); a.layout().ranks != active || b.layout().ranks != active) {
    const ValueRef first = on_active_ranks(as_pieces(a));
    const ValueRef second = on_active_ranks(as_pieces(b));
    if (first.id() != a.id() || second.id() != b.id()) return with_common_type(first, second);
  }
  const Layout layout = relaxed_layout(a, b);
  if (!layout.equals(mesh, relaxed_layout(b, a))) return std::nullopt;
  ValueRef first = place(a, layout);
  return std::pair(std::move(first), place(b, layout));
}

std::optional<ValueRef> merge_branches(const ValueRef& condition, const ValueRef& a, const ValueRef& b) {
  Builder& builder = condition.builder();
  const Builder::ScopeGuard scope(builder, Scope::kMerge, "if");
  // Each rank makes its own choice by a tensor.
  const auto piece = [&](const ValueRef& x) {
    return condition.is_number() || x.is_number() ? x : as_varying(as_pieces(x), condition.varying_axes());
  };
  const ValueRef if_true = piece(a);
  const auto alike = with_common_type(if_true, piece(b));
  if (!alike) return std::nullopt;
  const auto& [first, second] = *alike;
  if (!condition.is_number()) {
    const ValueRef own = as_tensor(first);
    return where(condition, own, as_tensor(second));
  }
  if (first.is_number()) {
    const ValueRef chosen = where(condition, first, second);
    return first.dtype() == DType::kBool ? chosen > 0 : chosen;
  }
  // All ranks choose alike, so this keeps any placement, even a partial maximum.
  const ValueRef merged = builder.emit(op::Elementwise{ElementwiseOp::kWhere, arithmetic_type(first.dtype())},
                                       {condition, first, second}, first.type());
  builder.graph.values[merged.id()].is_zero = is_known_as_zeros(first) && is_known_as_zeros(second);
  return merged;
}

}  // namespace spmdrun
