// SelectByRank: one value made of what different ranks have computed. See views.cc for its evaluation.
#include <algorithm>
#include <utility>

#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

// Ranks that have one value get one alternative.
std::vector<Alternative> without_repeats(const std::vector<Alternative>& alternatives) {
  const Mesh& mesh = alternatives[0].second.builder().mesh();
  std::vector<Alternative> distinct;
  for (const auto& [ranks, value] : alternatives) {
    const auto same = std::ranges::find_if(
        distinct, [&, &value = value](const Alternative& other) { return is_same_value(other.second, value); });
    if (same == distinct.end()) {
      distinct.emplace_back(ranks, value);
    } else {
      same->first = same->first.united(mesh, ranks);
    }
  }
  return distinct;
}

RankSet ranks_with(const Alternative& alternative) {
  const auto& [ranks, value] = alternative;
  const Mesh& mesh = value.builder().mesh();
  return value.is_number() ? ranks : ranks.intersection(mesh, value.layout().holders(mesh));
}

// For each rank, the position of its alternative, or -1.
Extent positions_of(const std::vector<Alternative>& alternatives) {
  std::vector<RankSet> sets;
  sets.reserve(alternatives.size());
  for (const Alternative& alternative : alternatives) sets.push_back(ranks_with(alternative));
  const Builder& builder = alternatives[0].second.builder();
  return builder.active().project(builder.mesh(), positions_among(builder.mesh(), sets));
}

ValueRef select_number(const std::vector<Alternative>& alternatives) {
  Builder& builder = alternatives[0].second.builder();
  const Mesh& mesh = builder.mesh();
  const Extent positions = positions_of(alternatives);
  AxisSet axes = positions.axes();
  DType dtype = DType::kBool;
  for (const auto& [ranks, value] : alternatives) {
    axes |= value.varying_axes();
    if (dtype == DType::kBool || is_float(value.dtype())) dtype = value.dtype();
  }
  const auto entry = [&](int rank) {
    const int64_t position = positions.at(rank);
    const bool is_known = position >= 0 && alternatives[position].second.is_known();
    const Scalar own = is_known ? alternatives[position].second.known().at(rank) : Scalar();
    if (dtype == DType::kBool) return Scalar::truth(own.as_integer() != 0);
    return is_float(dtype) ? Scalar::real(own.as_real()) : Scalar::integer(own.as_integer());
  };
  ValueRef chosen(builder, PerRank<Scalar>::tabulate(mesh, axes, entry).simplified(mesh));
  for (const auto& [ranks, value] : alternatives) {
    if (!value.is_known()) chosen = where(number(builder, ranks.table()) > 0, value, chosen);
  }
  return dtype == DType::kBool && chosen.dtype() != dtype ? chosen > 0 : chosen;
}

Layout selected_layout(const std::vector<Alternative>& pieces, const Extent& positions) {
  const Mesh& mesh = pieces[0].second.builder().mesh();
  const Layout& first = pieces[0].second.layout();
  Layout layout{{}, first.placements};
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    const auto agrees = [&](const Alternative& other) {
      return other.second.placement(axis) == first.placements[axis];
    };
    const bool is_on = first.placements[axis].kind == Placement::kOn;
    if (!std::ranges::all_of(pieces, agrees) || (!is_on && has_axis(positions.axes(), axis)))
      layout.placements[axis] = Placement::varying();
  }
  AxisSet axes = positions.axes();
  for (const Alternative& piece : pieces) axes |= piece.second.layout().uneven_axes();
  for (int d = 0; d < first.ndim(); ++d) {
    const auto size = [&](int rank) {
      return pieces[std::max<int64_t>(0, positions.at(rank))].second.dim(d).whole.at(rank);
    };
    layout.dims.emplace_back(Extent::tabulate(mesh, axes, size).simplified(mesh));
  }
  return layout;
}

ValueRef emit_selection(const std::vector<Alternative>& alternatives, Extent positions, Layout layout) {
  std::vector<ValueRef> operands;
  operands.reserve(alternatives.size());
  for (const Alternative& alternative : alternatives) operands.push_back(alternative.second);
  return operands[0].builder().emit(op::SelectByRank{std::move(positions)}, operands,
                                    {operands[0].dtype(), std::move(layout)});
}

}  // namespace

ValueRef select_by_rank(const std::vector<Alternative>& alternatives) {
  std::vector<Alternative> distinct = without_repeats(alternatives);
  Builder& builder = distinct[0].second.builder();
  if (distinct.size() == 1 && distinct[0].first.includes(builder.mesh(), builder.active())) return distinct[0].second;
  if (distinct[0].second.is_number()) return select_number(distinct);
  for (Alternative& alternative : distinct) alternative.second = as_pieces(alternative.second);
  const Extent positions = positions_of(distinct);
  return emit_selection(distinct, positions, selected_layout(distinct, positions));
}

ValueRef select_by_rank(const std::vector<Alternative>& alternatives, Layout layout) {
  return emit_selection(alternatives, positions_of(alternatives), std::move(layout));
}

RankSet holders_of(const std::vector<Alternative>& alternatives) {
  const Builder& builder = alternatives[0].second.builder();
  const Extent positions = positions_of(alternatives);
  return RankSet::where(builder.mesh(), positions.axes(), [&](int rank) { return positions.at(rank) >= 0; })
      .intersection(builder.mesh(), builder.active());
}

std::optional<ValueRef> only_on(const ValueRef& x, const RankSet& ranks) {
  const Mesh& mesh = x.builder().mesh();
  const auto holds_just_those = [&](const Layout& layout) {
    return layout.holders(mesh).intersection(mesh, x.builder().active()) == ranks;
  };
  if (holds_just_those(x.layout())) return x;
  if (ranks.empty()) return std::nullopt;
  Layout layout = x.layout();
  const std::vector<int> members = ranks.members(mesh, ranks.axes());
  for (const int axis : axes_in(ranks.axes())) {
    const int index = mesh.index(ranks.first(), axis);
    if (std::ranges::all_of(members, [&](int rank) { return mesh.index(rank, axis) == index; }))
      layout = layout.only_on(mesh, axis, index);
  }
  return holds_just_those(layout) ? std::optional(place(x, std::move(layout))) : std::nullopt;
}

template <>
ValueRef vjp(const op::SelectByRank& select, VjpContext& context) {
  Builder& builder = context.gradient.builder();
  const RankSet chosen = RankSet::where(builder.mesh(), select.operand.axes(), [&](int rank) {
    return select.operand.at(rank) == static_cast<int64_t>(context.position);
  });
  const Builder::ActiveGuard guard(builder, builder.active().intersection(builder.mesh(), chosen));
  return on_active_ranks(context.gradient);
}

}  // namespace spmdrun
