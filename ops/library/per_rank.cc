#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ops/library/communication.h"
#include "ops/library/families.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

Object rank(Call& call) {
  require_per_rank(
      call,
      "put this step under `- per_rank:`; outside such a block, all ranks run the same step with the same arguments");
  const AxisSet axes = call.axes();
  if (call.builder.is_reference) return number(call.builder, 0);
  return number(call.builder,
                Extent::tabulate(call.mesh(), axes, [&](int rank) { return call.mesh().index_in_group(rank, axes); }));
}

Object size(Call& call) {
  const AxisSet axes = call.axes();
  call.builder.sizes_read |= axes;
  return Object(number(call.builder, call.builder.counted_mesh.group_size(axes))).with_size_factor({axes});
}

// The index in the group that each rank gets its piece from, or -1.
Extent shift_sources(const Call& call, AxisSet axes) {
  const Mesh& mesh = call.mesh();
  const Extent by = call.has("by") ? call.extent("by") : 1;
  const bool wraps = call.flag("wrap", true);
  const int64_t members = mesh.group_size(axes);
  return Extent::tabulate(mesh, axes | by.axes(), [&](int rank) {
    const int64_t source = mesh.index_in_group(rank, axes) - by.at(rank);
    if (wraps) return (source % members + members) % members;
    return source >= 0 && source < members ? source : -1;
  });
}

Object shift(Call& call) {
  require_per_rank(call,
                   "put this step under `- per_rank:`, because its result is varying (each rank gets its own tensor)");
  const Mesh& mesh = call.mesh();
  const AxisSet axes = call.axes();
  const Extent sources = shift_sources(call, axes);
  TensorList tensor_list(call);
  if (call.builder.is_reference) {
    if (sources.at(0) < 0) {
      for (ValueRef& x : tensor_list.tensors) x = fill(call.builder, 0, x.dtype(), x.layout());
    }
    return tensor_list.passed_through();
  }
  if (axes == 0) call.reject("axis", "shift needs an axis");
  std::vector<CollectiveOperand> entries;
  for (const ValueRef& x : tensor_list.tensors) {
    require_on_all(x, axes);
    const ValueRef pieces = as_varying(as_pieces(x), sources.axes());
    entries.push_back(
        {pieces, shifted_layout(mesh, pieces.layout(), axes, sources), tensor_list.labels[entries.size()]});
  }
  return tensor_list.arranged(
      in_buckets(call, entries, [&](const std::vector<CollectiveOperand>& bucket, size_t /*first*/) {
        return communicate({CollectiveKind::kShift, axes, ReduceOp::kSum, sources}, bucket);
      }));
}

Claims claims_of(const Call& call, const ValueRef& x) {
  Claims claims;
  const auto add = [&](int axis, const Argument& argument) {
    if (std::ranges::any_of(claims, [&](const auto& claim) { return claim.first == axis; })) {
      refuse(ErrorCode::kBadArgument, argument.span, fmt::format("{} is given two placements", call.mesh().name(axis)),
             "give one placement for all axes, or one for each axis by name");
    }
    claims.emplace_back(axis, to_placement(argument.value, argument.span, call.mesh().size(axis), x.ndim()));
  };
  for (int axis = 0; axis < call.mesh().axis_count() && call.has("placement"); ++axis)
    add(axis, call.argument("placement"));
  for (const Argument& argument : call.arguments()) {
    if (call.operation.parameter_for(0, argument.keyword) == nullptr)
      add(to_axis(call.mesh(), argument.keyword, argument.keyword_span), argument);
  }
  if (claims.empty())
    call.reject("placement", "assume needs a placement", "write assume(x, replicated), or assume(x, tp=sharded(0))");
  return claims;
}

ValueRef assumed(const Call& call, const ValueRef& x) {
  Claims claims = claims_of(call, x);
  std::erase_if(claims, [&](const auto& claim) { return x.placement(claim.first) == claim.second; });
  AxisSet changed = 0;
  for (const auto& claim : claims) changed |= only_axis(claim.first);
  require_on_all(x, changed);
  // The axes that are left out are taken apart with the others, and put together again as they were.
  for (const auto& claim : claims_for_cuts(x, ~changed)) claims.push_back(claim);
  for (const int axis : axes_in(x.layout().axes_where(Placement::kPartial) & ~changed))
    claims.emplace_back(axis, x.placement(axis));
  ValueRef pieces = as_varying(as_pieces(x), changed);
  for (const auto& [axis, placement] : claims) {
    if (placement.kind == Placement::kOn) pieces = only_on(pieces, axis, placement.index);
    if (placement == Placement::partial() && x.dtype() == DType::kBool)
      call.reject("x", "a bool tensor cannot be a partial sum", "cast it first, as in cast(x, i64)",
                  ErrorCode::kWrongType);
  }
  std::erase_if(claims, [](const auto& claim) {
    return claim.second.kind == Placement::kOn || claim.second.kind == Placement::kVarying;
  });
  ValueRef joined = join(pieces, claims);
  call.builder.ancestry[joined.id()].assumed_axes |= changed & joined.layout().axes_where(Placement::kReplicated);
  return joined;
}

Object assume(Call& call) {
  const Object& given = call.argument("x").value;
  std::vector<ValueRef> terms = given.is_tree() ? given.terms() : std::vector{call.term("x")};
  for (ValueRef& x : terms) x = call.builder.is_reference ? pass_through(as_tensor(x)) : assumed(call, as_tensor(x));
  return given.with_terms(terms);
}

// A claim about several ranks is made by them together. Any rank can say that only one holds a value.
Object assume_together(Call& call) {
  const Object& given = call.argument("x").value;
  if (given.terms().empty() || call.builder.active().is_all()) return assume(call);
  for (const Argument& argument : call.arguments()) {
    // Each stage of a pipeline may say on(rank()).
    if (argument.value.kind() != Object::kWord || argument.value.text() != "on" || argument.value.items().size() != 1)
      continue;
    const Extent holder = to_extent(argument.value.items()[0], argument.span, "the index in on(...)");
    if (holder.axes() != 0) throw MustDiverge{holder};
  }
  const Claims claims = claims_of(call, as_tensor(given.terms()[0]));
  AxisSet axes = 0;
  for (const auto& [axis, placement] : claims) {
    if (placement.kind != Placement::kOn && placement.kind != Placement::kVarying) axes |= only_axis(axis);
  }
  const auto describe = [&](const Call& /*call*/, RankCall& described) {
    described.kind = Matcher::kClaim;
    described.shapes = RankCall::kAnySizes;
    described.keeps_pieces = true;
    for (const auto& [axis, placement] : claims) add_option(described, call.mesh().name(axis), placement.to_string());
    return given;
  };
  return with_other_ranks(call, axes, describe, assume);
}

}  // namespace

void require_per_rank(const Call& call, std::string help) {
  if (call.in_per_rank()) return;
  refuse(ErrorCode::kPerRankOnly, call.builder.location().span,
         fmt::format("{}() belongs in a per_rank block", call.operation.name), std::move(help));
}

Family per_rank_family() {
  return {
      "Per rank",
      Family::kPerRank,
      {
          {"rank",
           "axis=all",
           "Gives the index of this rank in its group, counting from 0. It can be used only in a per_rank block. When "
           "the same steps are run on a single device for comparison, it is 0.",
           {"all_reduce(replicate(x) * (rank() == 0))"},
           rank},
          {"size",
           "axis=all",
           "Gives the number of ranks in the group, which PyTorch calls the world size. It can be used in any step. "
           "When the same steps are run on a single device for comparison, it is 1.",
           {"all_reduce(replicate(x)) / size()"},
           size},
          {"shift",
           "values..., by=1, wrap=true, axis=all, bucket_mb=inf, async=false",
           "Passes tensors around a ring. Before, each rank has its own local tensor. After, rank r has the tensor "
           "that rank r - by had, where the ranks wrap around from the last to the first. With wrap=false they do not "
           "wrap around, and a rank with no sender gets zeros. It can be used only in a per_rank block.",
           {"assume(shift(shift(shard(x)), by=-1), sharded(0))"},
           [](Call& call) { return with_other_ranks(call, Matcher::kCollective, shift); }},
          {"recv",
           "like, src, axis=all, async=false",
           "Receives the next tensor that rank src sends to this rank with send(x, dst=...). Before, only rank src has "
           "the tensor. After, this rank has a copy, which must have the shape and type of `like`. It can be used only "
           "in a per_rank block.",
           {"assume(wait([send(shard(x), dst=rank(), async=true), recv(like=shard(x), src=rank())])[1], sharded(0))"},
           recv_step},
          {"assume",
           "x, placement=none, axis=placement...",
           "Declares the placement of x, for example that the local tensors are the shards of one tensor. Nothing is "
           "sent, and every rank keeps its local tensor. The claim is checked when the program runs.",
           {"assume(2 * shard(x), sharded(0))"},
           assume_together},
      }};
}

}  // namespace spmdrun
