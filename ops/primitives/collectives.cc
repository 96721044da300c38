// Collective: its gradient and its f64 evaluation. Its cost depends on the network, so interpreter/perf models that.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

CollectiveKind adjoint_of(CollectiveKind kind) {
  using enum CollectiveKind;
  for (const auto& [a, b] : {std::pair{kScatter, kGather}, {kBroadcast, kReduce}, {kAllGather, kReduceScatter}}) {
    if (kind == a || kind == b) return kind == a ? b : a;
  }
  return kind;
}

// Where the operand's gradient belongs. Along the other axes it stays as it arrives.
Layout gradient_target(const BackwardOperand& item, AxisSet axes) {
  Layout goal = item.before;
  for (size_t axis = 0; axis < goal.placements.size(); ++axis) {
    if (!has_axis(axes, static_cast<int>(axis))) {
      goal.placements[axis] = item.gradient.layout().placements[axis];
    } else if (goal.placements[axis].kind == Placement::kPartial) {
      goal.placements[axis] = Placement::replicated();
    }
  }
  return goal;
}

// `dim` with as many more of the goal's cuts as are along axes on which the gradient is `kind`.
Dim with_next_cuts(const ValueRef& gradient, int dim, const Layout& goal, Placement::Kind kind) {
  size_t count = gradient.dim(dim).cuts.size();
  const std::vector<Cut>& cuts = goal.dims[dim].cuts;
  while (count < cuts.size() && gradient.placement(cuts[count].axis).kind == kind) ++count;
  return goal.dims[dim].prefix(count);
}

// Where every rank has the whole gradient, it only keeps its share. Returns the layout that summing leads to next.
Layout keep_own_share(ValueRef& gradient, AxisSet axes, const Layout& goal) {
  for (const int axis :
       axes_in(axes & goal.axes_where(Placement::kOn) & gradient.layout().axes_where(Placement::kReplicated))) {
    gradient = only_on(gradient, axis, goal.placements[axis].index);
  }
  if ((axes & goal.axes_where(Placement::kSharded)) == 0) return goal;
  for (int d = 0; d < goal.ndim(); ++d) {
    const Dim block = with_next_cuts(gradient, d, goal, Placement::kReplicated);
    if (block.cuts.size() > gradient.dim(d).cuts.size()) gradient = cut_locally(gradient, d, block, LocalCut::kShard);
  }
  Layout next = gradient.layout();
  for (int d = 0; d < goal.ndim(); ++d) next.dims[d] = with_next_cuts(gradient, d, goal, Placement::kPartial);
  next.renumber();
  return next;
}

// The gradient of a replicated result is summed along the axes on which it is partial, and only those.
void sum_where_partial(const op::Collective& forward, std::vector<BackwardOperand>& bucket) {
  Builder& builder = bucket[0].gradient.builder();
  const CollectiveKind kind = adjoint_of(forward.kind);
  for (bool first_round = true;; first_round = false) {
    std::map<AxisSet, std::pair<std::vector<BackwardOperand*>, std::vector<CollectiveOperand>>> by_axes;
    explain_backward_step(builder, "gradient is the same on every rank, so nothing is sent");
    for (BackwardOperand& item : bucket) {
      const ValueId arrived = item.gradient.id();
      Layout next = keep_own_share(item.gradient, forward.axes, gradient_target(item, forward.axes));
      const AxisSet summed =
          item.gradient.layout().axes_where(Placement::kPartial) & ~next.axes_where(Placement::kPartial);
      if (summed != 0) {
        by_axes[summed].first.push_back(&item);
        by_axes[summed].second.push_back({item.gradient, std::move(next), item.label});
      } else if (first_round && item.gradient.id() == arrived) {
        item.gradient = pass_through(item.gradient);
      }
    }
    if (by_axes.empty()) return;
    for (const auto& [axes, group] : by_axes) {
      explain_backward_step(builder,
                            fmt::format("gradient is partial{}, so {}", over(builder.mesh(), axes), name_of(kind)));
      const std::vector<ValueRef> results = communicate({kind, axes}, group.second);
      for (size_t i = 0; i < results.size(); ++i) group.first[i]->gradient = results[i];
    }
  }
}

std::vector<CollectiveOperand> operands_for(const std::vector<BackwardOperand>& bucket, AxisSet axes) {
  std::vector<CollectiveOperand> entries;
  entries.reserve(bucket.size());
  for (const BackwardOperand& item : bucket)
    entries.push_back({item.gradient, gradient_target(item, axes), item.label});
  return entries;
}

// Several ranks may have read one piece. Each round takes back one reader's gradient for every piece.
void shift_back(const op::Collective& forward, std::vector<BackwardOperand>& bucket) {
  const Mesh& mesh = bucket[0].gradient.builder().mesh();
  const AxisSet axes = forward.source.axes() | forward.axes;
  std::vector<std::vector<int64_t>> readers(mesh.group_size(axes));
  size_t rounds = 1;
  for (const int rank : mesh.group(0, axes)) {
    if (forward.source.at(rank) < 0) continue;
    auto& of_source =
        readers[mesh.index_in_group(mesh.member(rank, forward.axes, static_cast<int>(forward.source.at(rank))), axes)];
    of_source.push_back(mesh.index_in_group(rank, forward.axes));
    rounds = std::max(rounds, of_source.size());
  }
  const std::vector<CollectiveOperand> entries = operands_for(bucket, forward.axes);
  for (size_t round = 0; round < rounds; ++round) {
    const Extent reader = Extent::tabulate(mesh, axes, [&](int rank) {
      const auto& mine = readers[mesh.index_in_group(rank, axes)];
      return round < mine.size() ? mine[round] : -1;
    });
    const std::vector<ValueRef> results =
        communicate({CollectiveKind::kShift, forward.axes, ReduceOp::kSum, reader}, entries);
    for (size_t i = 0; i < bucket.size(); ++i)
      bucket[i].gradient = round == 0 ? results[i] : bucket[i].gradient + results[i];
  }
}

// The part of a rank's own gradient that lies in its own operand.
ValueRef own_part(const BackwardOperand& item, AxisSet axes) {
  Builder& builder = item.gradient.builder();
  ValueRef gradient = item.gradient;
  for (const int axis : axes_in(axes & item.after.axes_where(Placement::kOn))) {
    gradient = mask_to_rank(gradient, axis, Placement::varying(), gradient.layout().dims);
  }
  for (int d = 0; d < item.before.ndim(); ++d) {
    const Dim& before = item.before.dims[d];
    if (before.equals(builder.mesh(), item.after.dims[d])) continue;
    const Extent start = combine(builder.mesh(), before.offset(), item.after.dims[d].offset(), std::minus<>());
    gradient = dynamic_slice(gradient, {d}, number(builder, start), before.local());
  }
  return pass_through(gradient);
}

// Each rank's own gradient of a replica is a term of the gradient of what was sent.
ValueRef as_adjoint(const BackwardOperand& item, AxisSet axes) {
  const AxisSet replicas = item.after.axes_where(Placement::kReplicated);
  const AxisSet others = (replicas | item.after.axes_where(Placement::kPartial)) & ~axes;
  return place(item.gradient, with_placement(with_placement(item.after, others, Placement::varying()), replicas & axes,
                                             Placement::partial()));
}

bool same_box(const Box& a, const Box& b) { return a.offset == b.offset && a.size == b.size; }

// One operand of a collective, and its result.
struct CollectiveEvaluation {
  const op::Collective& collective;
  const Mesh& mesh;
  const eval::PerRankTensor& operand;
  const Layout& from;
  const Type& to;

  struct Source {
    const eval::Piece& piece;
    Box box;
  };

  eval::Piece receive(const std::vector<Source>& sources, const Box& box) const {
    if (sources.size() == 1 && same_box(sources[0].box, box)) return sources[0].piece;
    const bool is_reduction = reduces(collective.kind);
    const eval::Fold fold{collective.op, to.dtype};
    eval::Cells cells(element_count(box.size), is_reduction ? fold.identity() : eval::Cell{});
    for (const Source& source : sources) {
      if (cells.empty() || source.piece->empty()) continue;
      if (is_reduction) {
        fold.add_overlap(*source.piece, source.box, cells, box);
      } else {
        eval::copy_overlap(*source.piece, source.box, cells, box);
      }
    }
    return eval::share(std::move(cells));
  }

  void within(const std::vector<int>& group, eval::PerRankTensor& result) const {
    std::vector<Source> sources;
    for (const int rank : group) {
      if (operand[rank]) sources.push_back({operand[rank], from.box(rank)});
    }
    eval::Piece latest;
    Box latest_box;
    for (const int rank : group) {
      if (!to.layout.is_held_by(mesh, rank)) continue;
      if (Box box = to.layout.box(rank); !latest || !same_box(box, latest_box)) {
        latest = receive(sources, box);
        latest_box = std::move(box);
      }
      result[rank] = latest;
    }
  }

  eval::PerRankTensor shifted() const {
    eval::PerRankTensor result(mesh.ranks());
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      if (!to.layout.is_held_by(mesh, rank)) continue;
      const auto source = static_cast<int>(collective.source.at(rank));
      if (source >= 0) result[rank] = operand[mesh.member(rank, collective.axes, source)];
      if (!result[rank]) result[rank] = eval::share(eval::Cells(element_count(to.layout.local_shape(rank))));
    }
    return result;
  }

  eval::PerRankTensor result() const {
    if (collective.kind == CollectiveKind::kShift) return shifted();
    // Along an axis on which the operand is replicated, a move takes the receiver's own replica.
    const AxisSet axes = collective.axes & ~(reduces(collective.kind) ? 0 : from.axes_where(Placement::kReplicated));
    eval::PerRankTensor all(mesh.ranks());
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      if (mesh.index_in_group(rank, axes) == 0) within(mesh.group(rank, axes), all);
    }
    return all;
  }
};

}  // namespace

std::vector<ValueRef> communicate(op::Collective collective, const std::vector<CollectiveOperand>& entries) {
  std::vector<ValueRef> operands;
  std::vector<Type> types;
  for (const CollectiveOperand& entry : entries) {
    operands.push_back(entry.value);
    types.push_back({entry.value.dtype(), entry.target});
    collective.labels.push_back(entry.label);
  }
  return operands[0].builder().emit_several(std::move(collective), operands, std::move(types));
}

void explain_backward_step(Builder& builder, std::string reason) {
  Location location = builder.location();
  location.reason = std::move(reason);
  builder.set_location(std::move(location));
}

void collective_vjp(const op::Collective& collective, bool per_rank, std::vector<BackwardOperand>& bucket) {
  Builder& builder = bucket[0].gradient.builder();
  if (per_rank && collective.grad == GradRule::kLocal) {
    explain_backward_step(builder, "grad=local: each rank keeps its own term, so nothing is sent");
    for (BackwardOperand& item : bucket) item.gradient = own_part(item, collective.axes);
    return;
  }
  if (per_rank) {
    for (BackwardOperand& item : bucket) item.gradient = as_adjoint(item, collective.axes);
  }
  const CollectiveKind kind = adjoint_of(collective.kind);
  if (reduces(kind)) {  // the forward step made replicas
    sum_where_partial(collective, bucket);
  } else if (kind == CollectiveKind::kShift) {
    explain_backward_step(builder, "each piece's gradient goes back to the rank that it came from");
    shift_back(collective, bucket);
  } else {
    const bool to_all = kind == CollectiveKind::kBroadcast || kind == CollectiveKind::kAllGather;
    explain_backward_step(builder, fmt::format("{}, so {}",
                                               to_all ? "every rank needs the whole gradient"
                                                      : "gradient goes back the way the value came",
                                               name_of(kind)));
    const std::vector<ValueRef> results = communicate({kind, collective.axes}, operands_for(bucket, collective.axes));
    for (size_t i = 0; i < bucket.size(); ++i) bucket[i].gradient = results[i];
  }
  explain_backward_step(builder, "");
  if (!per_rank) return;
  for (BackwardOperand& item : bucket) item.gradient = as_pieces(item.gradient);
}

std::vector<eval::PerRankTensor> evaluate_all(const op::Collective& collective, const eval::Work& work) {
  std::vector<eval::PerRankTensor> results;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    const CollectiveEvaluation one{collective, work.graph.mesh, *work.operands[i],
                                   work.graph.layout(work.instruction.operands[i]),
                                   work.graph.type(work.instruction.results[i])};
    results.push_back(one.result());
  }
  return results;
}

template <>
int64_t term_count(const op::Collective& collective, const eval::Work& work) {
  return work.graph.mesh.group_size(collective.axes);
}

}  // namespace spmdrun
