// View, MaskToRank and SelectByRank: they change how a rank's piece is seen, and move no element.
#include <algorithm>
#include <utility>

#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

// A replicated value's gradient is shared out among the ranks as a partial, and each term of a partial has the whole
// gradient. In between, every piece has its own.
ValueRef gradient_of_placing(const Layout& before, const Layout& after, const ValueRef& gradient) {
  ValueRef pieces = gradient;
  Layout layout = before;
  for (int axis = 0; axis < static_cast<int>(before.placements.size()); ++axis) {
    const Placement from = before.placements[axis];
    const Placement to = after.placements[axis];
    if (from == to) {
      if (from.kind != Placement::kSharded) layout.placements[axis] = gradient.placement(axis);
      continue;
    }
    const bool counts_once = to.kind == Placement::kReplicated && gradient.placement(axis) == to;
    if (to.kind == Placement::kOn || counts_once) {
      pieces = mask_to_rank(as_pieces(pieces), axis, Placement::varying(), before.as_pieces().dims);
    }
    if (from.kind == Placement::kReplicated) layout.placements[axis] = Placement::partial();
    if (from.kind == Placement::kPartial) layout.placements[axis] = Placement::replicated();
  }
  return place(pieces, std::move(layout));
}

// Each holder of the result has its own piece of the operand that `position_on` gives it, or zeros for -1.
template <class Position>
std::vector<eval::PerRankTensor> passed_on(const eval::Work& work, const Position& position_on) {
  const Mesh& mesh = work.graph.mesh;
  const Type& type = work.result();
  eval::PerRankTensor result(mesh.ranks());
  eval::Piece zeros;
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!type.is_number && !type.layout.is_held_by(mesh, rank)) continue;
    if (const int64_t position = position_on(rank); position >= 0) {
      result[rank] = (*work.operands[position])[rank];
      continue;
    }
    const int64_t count = element_count(type.layout.local_shape(rank));
    if (!zeros || std::ssize(*zeros) != count) zeros = eval::share(eval::Cells(count));
    result[rank] = zeros;
  }
  return eval::only(std::move(result));
}

}  // namespace

Type with_dims(const ValueRef& x, std::vector<Dim> dims) {
  Type type{x.dtype(), {std::move(dims), x.layout().placements, x.layout().ranks}};
  type.layout.renumber();
  return type;
}

ValueRef view(const ValueRef& x, std::vector<Dim> dims) {
  return x.builder().emit(op::View{}, {x}, with_dims(x, std::move(dims)));
}

ValueRef pass_through(const ValueRef& x, op::View::Purpose purpose) {
  return x.builder().emit(op::View{purpose}, {x}, x.type());
}

ValueRef unsqueeze(const ValueRef& x, int dim) {
  std::vector<Dim> dims = x.layout().dims;
  dims.insert(dims.begin() + dim, Dim(1));
  return view(x, std::move(dims));
}

ValueRef squeeze(const ValueRef& x, const std::vector<int>& dims) {
  std::vector<Dim> kept;
  for (int d = 0; d < x.ndim(); ++d) {
    if (std::ranges::find(dims, d) == dims.end()) kept.push_back(x.dim(d));
  }
  return dims.empty() ? x : view(x, std::move(kept));
}

ValueRef place(const ValueRef& x, Layout layout) {
  if (layout.equals(x.builder().mesh(), x.layout())) return x;
  return x.builder().emit(op::View{op::View::kPlace}, {x}, {x.dtype(), std::move(layout)});
}

ValueRef only_on(const ValueRef& x, int axis, int holder) {
  return place(x, x.layout().only_on(x.builder().mesh(), axis, holder));
}

ValueRef as_pieces(const ValueRef& x) {
  if (x.is_known() && x.varying_axes() != 0)
    return {x.builder(), x.builder().active().project(x.builder().mesh(), x.known())};
  if (x.is_number()) return x;
  ValueRef pieces = x;
  if ((x.layout().axes_where(Placement::kSharded) | x.layout().axes_where(Placement::kPartial)) != 0) {
    // On all its holders, since a whole's gradient needs a piece from each.
    const Builder::ActiveGuard guard(x.builder(), RankSet());
    pieces = place(x, x.layout().as_pieces());
  }
  return (pieces.layout().uneven_axes() & x.builder().active().axes()) == 0 ? pieces : on_active_ranks(pieces);
}

ValueRef on_active_ranks(const ValueRef& x) {
  if (x.is_number() || x.builder().active().includes(x.builder().mesh(), x.layout().ranks)) return x;
  return pass_through(x, op::View::kPlace);
}

ValueRef as_varying(const ValueRef& x, AxisSet axes) {
  const AxisSet replicated = axes & x.layout().axes_where(Placement::kReplicated);
  return place(x, with_placement(x.layout(), replicated, Placement::varying()));
}

ValueRef mask_to_rank(const ValueRef& x, int axis, Placement result, std::vector<Dim> dims) {
  const int keeper = x.placement(axis).kind == Placement::kOn ? x.placement(axis).index : 0;
  Type type = with_dims(x, std::move(dims));
  type.layout.placements[axis] = result;
  return x.builder().emit(op::MaskToRank{axis, keeper}, {x}, std::move(type));
}

ValueRef as_partial(const ValueRef& x, AxisSet axes) {
  ValueRef term = x;
  for (const int axis : axes_in(axes)) term = mask_to_rank(term, axis, Placement::partial(), term.layout().dims);
  return term;
}

template <>
ValueRef vjp(const op::View& seen_as, VjpContext& context) {
  if (seen_as.purpose == op::View::kReshape) return view(context.gradient, context.operand_dims());
  if (context.per_rank) return context.gradient;
  return gradient_of_placing(context.operand_type().layout, context.graph().layout(context.instruction.results[0]),
                             context.gradient);
}

template <>
ValueRef vjp(const op::MaskToRank& mask, VjpContext& context) {
  const bool is_same_everywhere = context.gradient.placement(mask.axis).kind == Placement::kReplicated;
  return is_same_everywhere ? context.gradient : only_on(context.gradient, mask.axis, mask.index);
}

std::vector<eval::PerRankTensor> evaluate_all(const op::View& /*view*/, const eval::Work& work) {
  return passed_on(work, [](int /*rank*/) { return 0; });
}

std::vector<eval::PerRankTensor> evaluate_all(const op::MaskToRank& mask, const eval::Work& work) {
  return passed_on(work, [&](int rank) { return work.graph.mesh.index(rank, mask.axis) == mask.index ? 0 : -1; });
}

std::vector<eval::PerRankTensor> evaluate_all(const op::SelectByRank& select, const eval::Work& work) {
  return passed_on(work, [&](int rank) { return select.operand.at(rank); });
}

}  // namespace spmdrun
