// Collective: its gradient and its f64 evaluation. Its cost depends on the network, so interpreter/perf models that.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "ops/primitives/call_matcher.h"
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

// Gives the builder's present location a reason, for the report.
void explain_backward_step(Builder& builder, std::string reason) {
  Location location = builder.location();
  location.reason = std::move(reason);
  builder.set_location(std::move(location));
}

// Where the operand's gradient belongs. Along the other axes it stays as it arrives.
Layout gradient_target(const BackwardOperand& item, AxisSet axes) {
  const AxisSet others = item.gradient.builder().mesh().all_axes() & ~axes;
  Layout goal = with_placement(item.before, item.before.axes_where(Placement::kPartial), Placement::replicated());
  for (const int axis : axes_in(others)) goal.placements[axis] = item.gradient.placement(axis);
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
    explain_backward_step(builder, "the gradient is the same on every rank, so nothing is sent");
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
      explain_backward_step(
          builder, fmt::format("the gradient is partial{}, so it needs {}", over(builder.mesh(), axes), name_of(kind)));
      const std::vector<ValueRef> results = communicate({kind, axes}, group.second);
      for (size_t i = 0; i < results.size(); ++i) group.first[i]->gradient = results[i];
    }
  }
}

std::vector<CollectiveOperand> operands_for(const std::vector<BackwardOperand>& bucket, AxisSet axes) {
  std::vector<CollectiveOperand> entries;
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
    const std::vector<ValueRef> results = communicate(
        {.kind = CollectiveKind::kShift, .axes = forward.axes, .source = reader, .is_message = forward.is_message},
        entries);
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

// A sender's piece, and where it lies in the whole.
struct SentPiece {
  const eval::Piece& piece;
  Box box;
};

// The part `box` of the whole, put together or reduced from what a group sent.
eval::Piece received(const op::Collective& collective, DType dtype, const std::vector<SentPiece>& sent,
                     const Box& box) {
  if (sent.size() == 1 && sent[0].box == box) return sent[0].piece;
  const bool is_reduction = reduces(collective.kind);
  const eval::Fold fold{collective.op, dtype};
  eval::Cells cells(element_count(box.size));
  if (is_reduction && collective.op != ReduceOp::kSum) std::ranges::fill(cells, fold.identity());
  for (const SentPiece& source : sent) {
    const eval::Cells& from = *source.piece;
    if (cells.empty() || from.empty()) continue;
    if (is_reduction) {
      eval::walk_overlap(source.box, box, [&](int64_t i, int64_t j) { fold.add(cells[j], from[i]); });
    } else {
      eval::copy_overlap(from, source.box, cells, box);
    }
  }
  return eval::share(std::move(cells));
}

// One operand's result, for any kind but kShift.
eval::PerRankTensor exchanged(const op::Collective& collective, const Mesh& mesh, const eval::PerRankTensor& operand,
                              const Layout& from, const Type& to) {
  // Along an axis on which the operand is replicated, a move takes the receiver's own replica.
  const AxisSet axes = collective.axes & ~(reduces(collective.kind) ? 0 : from.axes_where(Placement::kReplicated));
  const std::vector<int> replicated = axes_in(~collective.axes & from.axes_where(Placement::kReplicated) &
                                              to.layout.axes_where(Placement::kReplicated));
  eval::PerRankTensor result(mesh.ranks());
  for (const int first : mesh.group(0, mesh.all_axes() & ~axes)) {
    const std::vector<int> group = mesh.group(first, axes);
    // An earlier group that holds replicas of the very same pieces has the same results.
    const auto is_twin = [&](int axis) {
      const auto same_piece = [&](int rank) { return operand[rank] == operand[mesh.with_index(rank, axis, 0)]; };
      return mesh.index(first, axis) > 0 && !has_axis(to.layout.ranks.axes(), axis) &&
             std::ranges::all_of(group, same_piece);
    };
    if (const auto axis = std::ranges::find_if(replicated, is_twin); axis != replicated.end()) {
      for (const int rank : group) result[rank] = result[mesh.with_index(rank, *axis, 0)];
      continue;
    }
    std::vector<SentPiece> sent;
    for (const int rank : group) {
      if (operand[rank]) sent.push_back({operand[rank], from.box(rank)});
    }
    int previous = -1;  // consecutive receivers of the same box share one piece
    for (const int rank : group) {
      if (!to.layout.is_held_by(mesh, rank)) continue;
      const Box box = to.layout.box(rank);
      const bool is_same = previous >= 0 && box == to.layout.box(previous);
      result[rank] = is_same ? result[previous] : received(collective, to.dtype, sent, box);
      previous = rank;
    }
  }
  return result;
}

eval::PerRankTensor shifted(const op::Collective& shift, const Mesh& mesh, const eval::PerRankTensor& operand,
                            const Layout& to) {
  eval::PerRankTensor result(mesh.ranks());
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!to.is_held_by(mesh, rank)) continue;
    const auto source = static_cast<int>(shift.source.at(rank));
    if (source >= 0) result[rank] = operand[mesh.member(rank, shift.axes, source)];
    if (!result[rank]) result[rank] = eval::share(eval::Cells(element_count(to.local_shape(rank))));
  }
  return result;
}

}  // namespace

std::vector<ValueRef> communicate(op::Collective collective, const std::vector<CollectiveOperand>& entries) {
  std::vector<ValueRef> operands;
  std::vector<Type> types;
  for (const CollectiveOperand& entry : entries) {
    operands.push_back(on_active_ranks(entry.value));
    types.push_back({entry.value.dtype(), entry.target});
    collective.labels.push_back(entry.label);
  }
  return operands[0].builder().emit_several(std::move(collective), operands, std::move(types));
}

namespace {

void send_back(const op::Collective& collective, bool per_rank, std::vector<BackwardOperand>& bucket) {
  Builder& builder = bucket[0].gradient.builder();
  if (per_rank) {
    for (BackwardOperand& item : bucket) item.gradient = as_adjoint(item, collective.axes);
  }
  const CollectiveKind kind = adjoint_of(collective.kind);
  if (reduces(kind)) {  // the forward step made replicas
    sum_where_partial(collective, bucket);
  } else if (kind == CollectiveKind::kShift) {
    explain_backward_step(builder, "each tensor's gradient goes back to the rank that sent the tensor");
    shift_back(collective, bucket);
  } else {
    const bool to_all = kind == CollectiveKind::kBroadcast || kind == CollectiveKind::kAllGather;
    explain_backward_step(builder, fmt::format("{}, so it needs {}",
                                               to_all ? "the whole gradient must reach every rank"
                                                      : "the gradient goes back the way the value came",
                                               name_of(kind)));
    const std::vector<ValueRef> results = communicate({kind, collective.axes}, operands_for(bucket, collective.axes));
    for (size_t i = 0; i < bucket.size(); ++i) bucket[i].gradient = results[i];
  }
  explain_backward_step(builder, "");
  if (!per_rank) return;
  for (BackwardOperand& item : bucket) item.gradient = as_pieces(item.gradient);
}

}  // namespace

void collective_vjp(const op::Collective& collective, bool per_rank, std::vector<BackwardOperand>& bucket) {
  Builder& builder = bucket[0].gradient.builder();
  if (per_rank && collective.grad == GradRule::kLocal) {
    explain_backward_step(builder, "grad=local: each rank keeps its own gradient, so nothing is sent");
    for (BackwardOperand& item : bucket) item.gradient = own_part(item, collective.axes);
    return explain_backward_step(builder, "");
  }
  // A message is reached only where all ranks take the gradient as one, and its ranks are not whole groups.
  if (collective.is_message || !needs_matching(builder, collective.axes))
    return send_back(collective, per_rank, bucket);
  RankCall call{.axes = collective.axes,
                .name = fmt::format("{} in the backward pass", name_of(collective.kind)),
                .shapes = RankCall::kAnySizes};
  for (const BackwardOperand& item : bucket) {
    call.operands.push_back(item.gradient);
    call.options += fmt::format("{}a value of shape {} that became {}", call.options.empty() ? "" : ", ",
                                item.before.shape_text(), item.after.placement_text(builder.mesh()));
  }
  call.emit = [collective, per_rank, bucket](std::vector<ValueRef> gradients) {
    std::vector<BackwardOperand> joint = bucket;
    for (size_t i = 0; i < joint.size(); ++i) joint[i].gradient = gradients[i];
    send_back(collective, per_rank, joint);
    for (size_t i = 0; i < joint.size(); ++i) gradients[i] = joint[i].gradient;
    return gradients;
  };
  const std::vector<ValueRef> gradients = builder.matcher->call(std::move(call));
  for (size_t i = 0; i < bucket.size(); ++i) bucket[i].gradient = on_active_ranks(gradients[i]);
}

std::vector<eval::PerRankTensor> evaluate_all(const op::Collective& collective, const eval::Work& work) {
  if (collective.kind == CollectiveKind::kRaggedAllToAll) return evaluate_ragged_all_to_all(collective, work);
  std::vector<eval::PerRankTensor> results;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    const Layout& from = work.graph.layout(work.instruction.operands[i]);
    const Type& to = work.graph.type(work.instruction.results[i]);
    results.push_back(collective.kind == CollectiveKind::kShift
                          ? shifted(collective, work.graph.mesh, *work.operands[i], to.layout)
                          : exchanged(collective, work.graph.mesh, *work.operands[i], from, to));
  }
  return results;
}

template <>
int64_t term_count(const op::Collective& collective, const eval::Work& work) {
  return work.graph.mesh.group_size(collective.axes);
}

}  // namespace spmdrun
