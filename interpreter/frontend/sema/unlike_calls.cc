// Hangs that show in one call or one match: see hangs.h.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/frontend/sema/hangs.h"
#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

constexpr const char* kSameOrder =
    "the ranks of a group match their calls in the order in which they make them, whichever lines the calls are on. "
    "Give all these ranks the same calls in the same order, even where an `if` or a `repeat` depends on the rank";

// Whether equal steps made them from one value. Ranks that are at different steps each test a condition themselves.
bool is_same_computation(const Graph& graph, ValueId a, ValueId b, int depth) {
  for (ValueId* value : {&a, &b}) {
    while (std::holds_alternative<op::View>(graph.definer(*value).op)) *value = graph.definer(*value).operands[0];
  }
  if (a == b) return true;
  const Instruction& first = graph.definer(a);
  const Instruction& second = graph.definer(b);
  if (depth == 0 || first.op.index() != second.op.index() || graph.type(a).dtype != graph.type(b).dtype) return false;
  if (const auto* literal = std::get_if<op::Literal>(&first.op))
    return literal->value.equals(graph.mesh, std::get<op::Literal>(second.op).value);
  if (!std::holds_alternative<op::Elementwise>(first.op) && !std::holds_alternative<op::Reduce>(first.op)) return false;
  return to_string(first.op, graph.mesh) == to_string(second.op, graph.mesh) &&
         graph.layout(a).shape_text() == graph.layout(b).shape_text() &&
         std::ranges::equal(first.operands, second.operands,
                            [&](ValueId x, ValueId y) { return is_same_computation(graph, x, y, depth - 1); });
}

[[noreturn]] void refuse_predicate(const Builder& builder, const IssuedCall& call, AxisSet axes, bool is_assumed) {
  const Graph& graph = builder.graph;
  const Span condition = graph.location(graph.definer(call.predicate.value().id())).span;
  throw Refusal(Diagnostic{
      .code = ErrorCode::kWouldHang,
      .message = fmt::format("the ranks may disagree on whether to call this {}", call.call.name),
      .span = call.location.span,
      .help =
          fmt::format("make the ranks agree first: all_reduce({}, op=max{}) is true if the condition is true on any "
                      "rank, and with op=min only if it is true on all ranks. Or make the call outside the condition",
                      builder.sources.text(condition), axis_option(builder.mesh(), axes)),
      .why = "the ranks that call it would wait for ever for the others; this is refused even if the ranks agree for "
             "these inputs",
      .causes = {{condition, is_assumed ? "the ranks agree on this only if an `assume` is right"
                                        : "each rank decides this from its own data"}}});
}

void require_same_predicate(const Builder& builder, const IssuedCall& a, const IssuedCall& b) {
  constexpr int kDeepest = 8;
  if (!a.predicate && !b.predicate) return;
  if (a.predicate && b.predicate && is_same_computation(builder.graph, a.predicate->id(), b.predicate->id(), kDeepest))
    return;
  refuse_predicate(builder, a.predicate ? a : b, a.call.axes, /*is_assumed=*/false);
}

std::string call_text(const RankCall& call) {
  return call.options.empty() ? call.name : fmt::format("{} with {}", call.name, call.options);
}

std::string piece_text(const ValueRef& x, int rank) {
  return x.is_number() ? "a number" : fmt::format("{}{}", name_of(x.dtype()), to_string(x.layout().local_shape(rank)));
}

bool pieces_agree(const RankCall& call, const ValueRef& a, int rank_of_a, const ValueRef& b, int rank_of_b) {
  if (a.is_number() || b.is_number()) return a.is_number() && b.is_number();
  if (a.dtype() != b.dtype() || a.ndim() != b.ndim()) return false;
  for (int d = 0; d < a.ndim() && call.shapes != RankCall::kAnySizes; ++d) {
    if (call.shapes == RankCall::kEqualButOne && d == call.uneven_dim) continue;
    if (a.dim(d).local().at(rank_of_a) != b.dim(d).local().at(rank_of_b)) return false;
  }
  return true;
}

// What two ranks give, if that differs.
std::optional<std::pair<std::string, std::string>> unlike_operands(const RankCall& a, int rank_of_a, const RankCall& b,
                                                                   int rank_of_b) {
  const auto count = [](const RankCall& call) {
    return fmt::format("{} value{}", call.operands.size(), call.operands.size() == 1 ? "" : "s");
  };
  if (a.operands.size() != b.operands.size()) return std::pair(count(a), count(b));
  for (size_t i = 0; i < a.operands.size(); ++i) {
    if (!pieces_agree(a, a.operands[i], rank_of_a, b.operands[i], rank_of_b))
      return std::pair(piece_text(a.operands[i], rank_of_a), piece_text(b.operands[i], rank_of_b));
  }
  return std::nullopt;
}

AxisSet uneven_axes_of(const RankCall& call) {
  AxisSet axes = 0;
  for (const ValueRef& x : call.operands) axes |= x.is_number() ? 0 : x.layout().uneven_axes();
  return axes;
}

// It stands at the call of the fewer ranks, which is more often the odd one.
[[noreturn]] void refuse_unlike(const Mesh& mesh, MatchedCall a, std::string of_a, MatchedCall b, std::string of_b) {
  if (b.ranks.count(mesh) < a.ranks.count(mesh)) {
    std::swap(a, b);
    std::swap(of_a, of_b);
  }
  const bool is_claim = a.issued->call.kind == Matcher::kClaim;
  throw Refusal(Diagnostic{
      .code = is_claim ? ErrorCode::kDiffersByRank : ErrorCode::kWouldHang,
      .message = fmt::format("the ranks make calls that do not match: {} on {}, and {} on {}", of_a,
                             a.ranks.to_string(mesh), of_b, b.ranks.to_string(mesh)),
      .span = a.issued->location.span,
      .help = is_claim ? "move this step after the steps that differ by rank, so that all ranks run it together"
                       : kSameOrder,
      .why = is_claim ? "all ranks of a group must declare the same placement together"
                      : fmt::format("{} would hang here, or receive wrong data", a.ranks.to_string(mesh)),
      .causes = {
          {b.issued->location.span, fmt::format("it is matched with this call of {}", b.ranks.to_string(mesh))}}});
}

}  // namespace

void require_agreed_predicate(const Builder& builder, const IssuedCall& call) {
  // Of the claims, only sync_grad leads to traffic.
  if (!call.predicate || (call.call.kind == Matcher::kClaim && call.call.name != "sync_grad")) return;
  AxisSet axes = 0;
  for (const int axis : axes_in(call.call.axes)) axes |= builder.mesh().size(axis) > 1 ? only_axis(axis) : 0;
  const AxisSet varying = axes & call.predicate->varying_axes();
  const AxisSet assumed = axes & builder.ancestry[call.predicate->id()].assumed_axes;
  if ((varying | assumed) != 0) refuse_predicate(builder, call, varying | assumed, varying == 0);
}

void require_alike_collectives(const Builder& builder, const std::vector<MatchedCall>& calls) {
  const Mesh& mesh = builder.mesh();
  const RankCall& first = calls[0].issued->call;
  AxisSet axes = 0;
  for (const MatchedCall& other : calls) {
    const RankCall& call = other.issued->call;
    if (call.name != first.name || call.options != first.options)
      refuse_unlike(mesh, calls[0], call_text(first), other, call_text(call));
    require_same_predicate(builder, *calls[0].issued, *other.issued);
    axes |= other.ranks.axes() | uneven_axes_of(call);
  }
  // Each rank against the first of its group. The pieces of one call are left to the step's own rules.
  std::vector<const MatchedCall*> call_of(mesh.group_size(axes));
  for (const MatchedCall& one : calls) {
    for (const int rank : one.ranks.members(mesh, axes)) call_of[mesh.index_in_group(rank, axes)] = &one;
  }
  for (const int rank : mesh.group(0, axes)) {
    const int leader = mesh.member(rank, first.axes, 0);
    const MatchedCall* a = call_of[mesh.index_in_group(leader, axes)];
    const MatchedCall* b = call_of[mesh.index_in_group(rank, axes)];
    if (a == b) continue;
    if (const auto unlike = unlike_operands(a->issued->call, leader, b->issued->call, rank))
      refuse_unlike(mesh, *a, first.name + " of " + unlike->first, *b, first.name + " of " + unlike->second);
  }
  // Different groups may differ in their sizes, but one instruction has one type.
  RankCall any_sizes{.shapes = RankCall::kAnySizes, .operands = first.operands};
  for (const MatchedCall& other : calls) {
    if (const auto unlike = unlike_operands(any_sizes, calls[0].ranks.first(), other.issued->call, other.ranks.first()))
      refuse_unlike(mesh, calls[0], first.name + " of " + unlike->first, other, first.name + " of " + unlike->second);
  }
}

void require_alike_message(const Builder& builder, const IssuedCall& send, const IssuedCall& recv,
                           const RankSet& receivers) {
  const Mesh& mesh = builder.mesh();
  require_same_predicate(builder, send, recv);
  const AxisSet axes = receivers.axes() | recv.call.peer.axes() | uneven_axes_of(send.call) | uneven_axes_of(recv.call);
  for (const int rank : receivers.members(mesh, axes)) {
    const int sender = mesh.member(rank, recv.call.axes, static_cast<int>(recv.call.peer.at(rank)));
    const auto unlike = unlike_operands(send.call, sender, recv.call, rank);
    if (!unlike) continue;
    throw Refusal(Diagnostic{
        .code = ErrorCode::kWouldHang,
        .message =
            fmt::format("rank {} expects {}, but rank {} sends it {}", rank, unlike->second, sender, unlike->first),
        .span = recv.location.span,
        .help = "give `like` the shape and type of what is sent. Sends and recvs between two ranks are matched in the "
                "order in which they are called, so also check that this is the send you meant",
        .why = fmt::format("rank {} would hang here, or receive wrong data", rank),
        .causes = {{send.location.span, fmt::format("it is matched with this send of rank {}", sender)}}});
  }
}

}  // namespace spmdrun
