#include <fmt/core.h>

#include <algorithm>

#include "ops/library/families.h"
#include "ops/library/sources.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

[[noreturn]] void refuse_misfit(const ValueRef& pieces, int axis, Placement claim) {
  const Mesh& mesh = pieces.builder().mesh();
  const auto fitting_part = [&](int rank) {
    Shape shape = pieces.layout().local_shape(rank);
    if (claim.kind == Placement::kSharded) shape[claim.index] = 0;
    return shape;
  };
  int rank = 0;
  while (rank + 1 < mesh.ranks() && fitting_part(rank) == fitting_part(mesh.with_index(rank, axis, 0))) ++rank;
  const int first = mesh.with_index(rank, axis, 0);
  DiagnosticBuilder(pieces.builder(), ErrorCode::kPiecesDoNotFit,
                    fmt::format("the pieces of {} do not fit together: rank {} has shape {}, and rank {} has {}",
                                text_of(pieces), first, to_string(pieces.layout().local_shape(first)), rank,
                                to_string(pieces.layout().local_shape(rank))))
      .because(claim.kind == Placement::kSharded
                   ? fmt::format("to be joined along dimension {}, they must agree in the others", claim.index)
                   : "they must all have one shape")
      .trace(pieces, axis)
      .help("pad them to one size, or join them along the dimension in which they differ")
      .raise();
}

ValueRef rooted_source(const Call& call, const ValueRef& pieces, AxisSet axes) {
  const int root = call.mesh().member(0, axes, member_index(call, "root", axes));
  ValueRef x = pieces;
  for (const int axis : axes_in(axes)) {
    const int index = call.mesh().index(root, axis);
    if (x.placement(axis).kind != Placement::kOn) x = only_on(x, axis, index);
    if (!call.has("root") || x.placement(axis).index == index) continue;
    call.reject("root", fmt::format("the root has nothing to send: {}", describe(x, axis)), "leave root= out",
                ErrorCode::kNotOnThisRank);
  }
  return x;
}

std::string_view joining_option(const Call& call) { return call.operation.name == "all_to_all" ? "concat_dim" : "dim"; }

// Blocks go back where the placement says that they came from. Other pieces are joined in the order of their ranks.
Claims gathering_claims(const Call& call, const ValueRef& x, AxisSet axes) {
  if (!call.has(joining_option(call)) && (axes & ~x.layout().axes_where(Placement::kSharded)) == 0) {
    Claims claims;
    for (const Dim& dim : x.layout().dims) {
      for (const Cut& cut : dim.cuts) {
        if (has_axis(axes, cut.axis)) claims.emplace_back(cut.axis, x.placement(cut.axis));
      }
    }
    return claims;
  }
  const AxisSet sharded = axes & x.layout().axes_where(Placement::kSharded);
  const int dim =
      call.dim(joining_option(call), std::max(1, x.ndim()), sharded == 0 ? 0 : x.placement(axes_in(sharded)[0]).index);
  return claims_for(axes, Placement::sharded(dim));
}

}  // namespace

Claims claims_for(AxisSet axes, Placement placement) {
  Claims claims;
  for (const int axis : axes_in(axes)) claims.emplace_back(axis, placement);
  return claims;
}

void require_on_all(const ValueRef& x, AxisSet axes) {
  const AxisSet lacking = axes & x.layout().axes_where(Placement::kOn);
  if (lacking == 0) return;
  const int axis = axes_in(lacking)[0];
  DiagnosticBuilder(
      x.builder(), ErrorCode::kPiecesDoNotFit,
      fmt::format("{} needs a piece from every rank, but {}", x.builder().subject.name, describe(x, axis)))
      .because("the other ranks have nothing to give")
      .trace(x, axis)
      .remedy_by_replicating("give every rank a copy", x, lacking)
      .raise();
}

ValueRef join(const ValueRef& pieces, const Claims& claims) {
  Layout layout = pieces.layout();
  for (size_t i = claims.size(); i-- > 0;) {
    const auto& [axis, placement] = claims[i];
    std::optional<Layout> joined = join_pieces(pieces.builder().mesh(), std::move(layout), axis, placement);
    if (!joined) refuse_misfit(pieces, axis, placement);
    layout = std::move(*joined);
  }
  return place(pieces, std::move(layout));
}

int joined_dim(const Call& call, const ValueRef& x, AxisSet axes) {
  const auto claims = gathering_claims(call, x, axes);
  const bool is_one =
      std::all_of(claims.begin(), claims.end(), [&](const auto& claim) { return claim.second == claims[0].second; });
  return is_one ? claims[0].second.index : -1;
}

ValueRef claimed_source(const Call& call, const Request& request, const ValueRef& x) {
  const AxisSet axes = request.axes;
  if (request.kind == CollectiveKind::kSend) return as_pieces(checked_source(call, request, x));
  ValueRef pieces = as_pieces(x);
  const bool is_replicated = (axes & ~x.layout().axes_where(Placement::kReplicated)) == 0;
  if (request.kind == CollectiveKind::kScatter && is_replicated && !call.has("root")) return pieces;
  if (request.kind == CollectiveKind::kScatter || request.kind == CollectiveKind::kBroadcast)
    return rooted_source(call, pieces, axes);
  require_on_all(x, axes);
  if (!reduces(request.kind))
    return join(x.ndim() == 0 ? unsqueeze(pieces, 0) : pieces, gathering_claims(call, x, axes));
  return join(pieces, claims_for(axes, Placement::partial(request.op)));
}

}  // namespace spmdrun
