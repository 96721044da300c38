// A communication step's operands: checked outside per_rank, and claimed inside it.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ops/library/communication.h"
#include "ops/library/families.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

std::string_view what_ranks_hold(Placement placement) {
  switch (placement.kind) {
    case Placement::kSharded:
      return "the ranks hold different shards of this value, not partial sums or copies";
    case Placement::kPartial:
      return "the ranks hold partial results that have not been reduced yet";
    case Placement::kOn:
      return "one rank holds the whole value, and the other ranks hold nothing";
    default:
      return "every rank already has the whole value";
  }
}

bool shards_its_result(std::string_view step) {
  return is_among(step, {"shard", "scatter", "reduce_scatter", "all_to_all"});
}

// Whether a step that shards would leave the value as it is.
bool is_sharded_as_asked(const Call& call, const ValueRef& x) {
  if (x.ndim() == 0 || call.has("sizes")) return false;
  const Placement asked = Placement::sharded(call.dim("dim", x.ndim(), 0));
  return std::ranges::all_of(axes_in(call.axes()), [&](int axis) { return x.placement(axis) == asked; });
}

// The call that takes a value placed as `have` to where the call as written would have put it.
std::string suitable_call(const Call& call, const ValueRef& x, int axis) {
  const std::string_view name = call.operation.name;
  const Placement have = x.placement(axis);
  const std::string op = have.op == ReduceOp::kSum ? "" : fmt::format(", op={}", name_of(have.op));
  const std::string where = axis_option(call.mesh(), call.axes() & x.layout().axes_where(have.kind));
  const auto written = [&](std::string_view step, std::string_view option, const std::string& more = "") {
    return call.rewritten(step, {option}, more + where);
  };
  if (name == "reduce" || name == "gather" || name == "send") {
    const std::string root = std::to_string(call.integer(name == "send" ? "to" : "root", 0));
    if (have.kind == Placement::kReplicated) return "";
    if (have.kind == Placement::kOn) return written("send", "", ", to=" + root);
    return written(have.kind == Placement::kSharded ? "gather" : "reduce", "", ", root=" + root + op);
  }
  if (shards_its_result(name)) {
    if (is_sharded_as_asked(call, x)) return "";
    if (have.kind == Placement::kSharded) return written("all_to_all", "dim", call.has("dim") ? "" : ", dim=0");
    return written(have.kind == Placement::kPartial ? "reduce_scatter" : "shard", "dim", op);
  }
  if (have.kind == Placement::kReplicated || name == "as_partial" || name == "sync_grad") return "";
  if (have.kind == Placement::kOn) return written("replicate", "");
  return written(have.kind == Placement::kSharded ? "all_gather" : "all_reduce", "", op);
}

// Whether `text`, written in the place of the call, could be split by an operator beside it.
bool needs_brackets(const Call& call, std::string_view text) {
  const auto is_operator = [](char c) { return std::string_view("+-*/@%<>=!&|~").find(c) != std::string_view::npos; };
  const Span span = call.builder.location().span;
  const std::string_view source = call.builder.sources.text(span.source);
  const size_t before = source.substr(0, span.begin).find_last_not_of(" \n");
  const size_t after = source.find_first_not_of(" \n", span.end);
  const char next = after == std::string_view::npos ? ' ' : source[after];
  const bool starts_a_step = next == '-' && source.find('\n', span.end) < after;
  const bool has_neighbour = (before != std::string_view::npos && is_operator(source[before])) || next == '[' ||
                             next == '.' || (is_operator(next) && !starts_a_step);
  int depth = 0;
  bool has_operator = false;
  bool has_keyword = false;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += (text[at] == '(' || text[at] == '[' ? 1 : 0) - (text[at] == ')' || text[at] == ']' ? 1 : 0);
    if (depth != 0) continue;
    has_operator |= is_operator(text[at]);
    for (const std::string_view keyword : {" if ", " and ", " or "})
      has_keyword |= text.substr(at).starts_with(keyword);
  }
  return has_keyword || text.starts_with("not ") || (has_neighbour && has_operator);
}

// Leaves out a step that has nothing to do.
void suggest_leaving_out(DiagnosticBuilder& error, const Call& call) {
  const std::vector<Argument> values = call.variadic();
  if (values.size() != 1) {
    error.help("remove this value from the step");
    return;
  }
  const std::string text = call.text(values[0].span);
  error.remedy("remove this call, and use the value directly",
               {{call.builder.location().span, needs_brackets(call, text) ? "(" + text + ")" : text}});
}

// Whether the step has one tree, to which no other step or axis could be applied as a whole.
bool has_leaves_placed_otherwise(const Call& call, const ValueRef& x) {
  const std::vector<Argument> values = call.variadic();
  if (values.size() != 1) return false;
  return std::ranges::any_of(values[0].value.terms(), [&](const ValueRef& other) {
    return !other.is_number() && !std::ranges::equal(other.layout().placements, x.layout().placements, {},
                                                     &Placement::kind, &Placement::kind);
  });
}

[[noreturn]] void refuse_source(const Call& call, const ValueRef& x, int axis, AxisSet suitable,
                                Placement::Kind wanted) {
  const Placement have = x.placement(axis);
  const bool sums_replicas = wanted == Placement::kPartial && have.kind == Placement::kReplicated;
  const std::string needed =
      wanted == Placement::kSharded ? "sharded"
      : wanted == Placement::kOn
          ? (shards_its_result(call.operation.name) ? "on one rank or replicated" : "on one rank")
          : Placement{wanted}.to_string();
  DiagnosticBuilder error(
      call.builder, sums_replicas ? ErrorCode::kSumsReplicas : ErrorCode::kWrongPlacement,
      fmt::format("{} needs a value that is {}, but {}", call.operation.name, needed, describe(x, axis)));
  error
      .because(sums_replicas ? "summing the copies would multiply the value by the number of ranks"
                             : std::string(what_ranks_hold(have)))
      .trace(x, axis);
  const Span span = call.builder.location().span;
  const std::string other_step = suitable_call(call, x, axis);
  if (has_leaves_placed_otherwise(call, x)) {
    error.help(wanted == Placement::kPartial
                   ? fmt::format("these tensors have different placements; with axis=partial_axes({}), each is reduced "
                                 "along the axes on which it is partial",
                                 call.text(call.variadic()[0].span))
                   : "these tensors have different placements; give this step only the tensors that need it");
  } else if (suitable != 0) {
    error.remedy(
        fmt::format("the value is {}{}, so communicate only there", needed, over(call.mesh(), suitable)),
        {{span, call.rewritten(call.operation.name, {"dim", "op", "root", "to", "codec", "feedback", "bucket_mb"},
                               axis_option(call.mesh(), suitable))}});
    if (!other_step.empty()) error.or_else(other_step);
  } else if (!other_step.empty()) {
    error.remedy("use the communication step that suits this placement", {{span, other_step}});
  } else if (wanted == Placement::kReplicated && have.kind == Placement::kVarying) {
    error.because("the ranks are not known to hold the same value")
        .help(fmt::format("if they do, declare that first: assume({}, replicated)", text_of(x)));
  } else if (wanted == Placement::kReplicated && have.kind != Placement::kPartial) {
    error.remedy_by_replicating("give every rank the whole value first", x, call.axes());
  } else {
    suggest_leaving_out(error, call);
    if (call.operation.name == "sync_grad")
      error.or_else(
          "if this value is a gradient, write all_reduce instead: sync_grad goes around a weight, in the forward pass");
  }
  error.raise();
}

void require_own_op(const Call& call, const Request& request, const ValueRef& x) {
  for (const int axis : axes_in(request.axes)) {
    const ReduceOp op = x.placement(axis).op;
    if (op == request.op && !request.averages) continue;
    const std::string option = op == ReduceOp::kSum ? "" : fmt::format(", op={}", name_of(op));
    DiagnosticBuilder(call.builder, ErrorCode::kWrongReduceOp,
                      fmt::format("op={} is the wrong reduction, because {}",
                                  request.averages ? "avg" : name_of(request.op), describe(x, axis)))
        .because(request.averages && op == ReduceOp::kSum
                     ? "the partial sums already add up to the value, so their average is too small by a "
                       "factor of the number of ranks"
                     : fmt::format("the whole value is the {} of the ranks' partial results", name_of(op)))
        .trace(x, axis)
        .remedy(
            "use the reduction that matches the placement",
            {{call.builder.location().span,
              call.rewritten(call.operation.name, {"axis", "dim", "root", "codec", "feedback", "bucket_mb"}, option)}})
        .raise();
  }
}

void require_last_cuts(const Call& call, const ValueRef& x, AxisSet axes) {
  if (without_cuts(x.layout(), axes)) return;
  const AxisSet needed = with_later_cuts(x.layout(), axes);
  const int axis = axes_in(needed & ~axes)[0];
  DiagnosticBuilder(call.builder, ErrorCode::kGatherOrder,
                    fmt::format("axis {0} splits the shards of {1} further, so {0} has to be gathered first",
                                call.mesh().name(axis), text_of(x)))
      .because("the shards of these ranks are not next to each other in the whole tensor")
      .trace(x, axis)
      .remedy("gather over the axes together",
              {{call.builder.location().span,
                call.rewritten(call.operation.name, {"dim", "root", "bucket_mb"}, axis_option(call.mesh(), needed))}})
      .raise();
}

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
                    fmt::format("the local tensors of {} do not fit together: rank {} has shape {}, and rank {} has {}",
                                text_of(pieces), first, to_string(pieces.layout().local_shape(first)), rank,
                                to_string(pieces.layout().local_shape(rank))))
      .because(claim.kind == Placement::kSharded
                   ? fmt::format(
                         "to be concatenated along dimension {}, they must have the same size in the other dimensions",
                         claim.index)
                   : "they must all have the same shape")
      .trace(pieces, axis)
      .help("pad them to the same size, or gather them along the dimension in which they differ")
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

// Blocks go back where the placement says that they came from. Other pieces are joined in the order of their ranks.
Claims gathering_claims(const Call& call, const ValueRef& x, AxisSet axes) {
  const AxisSet sharded = axes & x.layout().axes_where(Placement::kSharded);
  const std::string_view option = call.operation.name == "all_to_all" ? "concat_dim" : "dim";
  if (!call.has(option) && sharded == axes) return claims_for_cuts(x, axes);
  const int dim = call.dim(option, std::max(1, x.ndim()), sharded == 0 ? 0 : x.placement(axes_in(sharded)[0]).index);
  return claims_for(axes, Placement::sharded(dim));
}

// In shard(x, 1) the 1 is a second value. It is refused here only where no number could be one.
void refuse_option_without_keyword(const Call& call) {
  const std::string_view step = call.operation.name;
  const bool has_root = step == "gather" || step == "reduce";
  const bool replicates = is_among(step, {"all_gather", "broadcast", "replicate"});
  const bool takes_no_numbers = shards_its_result(step) || ((has_root || replicates) && !call.in_per_rank());
  if (!takes_no_numbers) return;
  const std::vector<Argument> values = call.variadic();
  if (values.size() < 2 || values[1].value.kind() != Object::kTerm || !values[1].value.term().is_known()) return;
  const std::string text = call.text(values[1].span);
  DiagnosticBuilder error(call.builder, ErrorCode::kBadArgument,
                          fmt::format("{} would send {} as a second value", step, text));
  error.because("every positional argument is a value to communicate");
  if (step == "gather" && values.size() == 3)
    error.help("for torch.gather(x, dim, index), write take_along_dim(x, index, dim)").raise();
  const std::string_view option = has_root ? "root" : "dim";
  if (replicates || call.has(option))
    error.help("remove this argument: the placement already says where the value is").raise();
  error.remedy("pass options by keyword", {{values[1].span, fmt::format("{}={}", option, text)}}).raise();
}

}  // namespace

void require_placement(const Call& call, const ValueRef& x, AxisSet axes, const std::vector<Placement::Kind>& kinds) {
  AxisSet suitable = 0;
  for (const Placement::Kind kind : kinds) suitable |= x.layout().axes_where(kind);
  if ((axes & ~suitable) != 0) refuse_source(call, x, axes_in(axes & ~suitable)[0], suitable, kinds[0]);
}

int member_index(const Call& call, std::string_view name, AxisSet axes) {
  const int64_t index = call.integer(name, 0);
  const int size = call.mesh().group_size(axes);
  if (index >= 0 && index < size) return static_cast<int>(index);
  call.reject(name, fmt::format("there is no rank {} in a group of {}", index, size),
              fmt::format("{} counts within the group, from 0 to {}", name, size - 1), ErrorCode::kNoSuchRank);
}

ValueRef checked_source(const Call& call, const Request& request, const ValueRef& x) {
  const AxisSet axes = request.axes;
  if (reduces(request.kind)) {
    const bool is_harmless = request.averages || request.op != ReduceOp::kSum;
    if (is_harmless && (axes & ~x.layout().axes_where(Placement::kReplicated)) == 0) {
      return place(x, with_placement(x.layout(), axes, Placement::partial(request.op)));
    }
    require_placement(call, x, axes, {Placement::kPartial});
    require_own_op(call, request, x);
  } else if (request.kind == CollectiveKind::kScatter) {
    require_placement(call, x, axes, {Placement::kOn, Placement::kReplicated});
  } else if (request.kind == CollectiveKind::kBroadcast || request.kind == CollectiveKind::kSend) {
    require_placement(call, x, axes, {Placement::kOn});
  } else {
    require_placement(call, x, axes, {Placement::kSharded});
    require_last_cuts(call, x, axes);
  }
  return x;
}

Claims claims_for_cuts(const ValueRef& x, AxisSet axes) {
  Claims claims;
  for (const Dim& dim : x.layout().dims) {
    for (const Cut& cut : dim.cuts) {
      if (has_axis(axes, cut.axis)) claims.emplace_back(cut.axis, x.placement(cut.axis));
    }
  }
  return claims;
}

void require_on_all(const ValueRef& x, AxisSet axes) {
  const AxisSet lacking = axes & x.layout().axes_where(Placement::kOn);
  if (lacking == 0) return;
  const int axis = axes_in(lacking)[0];
  DiagnosticBuilder(
      x.builder(), ErrorCode::kPiecesDoNotFit,
      fmt::format("{} needs a tensor from every rank, but {}", x.builder().subject.name, describe(x, axis)))
      .because("the other ranks have no tensor to contribute")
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
  const bool is_one = std::ranges::all_of(claims, [&](const auto& claim) { return claim.second == claims[0].second; });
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

TensorList::TensorList(const Call& call) {
  if (!call.builder.is_reference) refuse_option_without_keyword(call);
  std::vector<Object> given;
  for (const Argument& argument : call.variadic()) {
    given.push_back(argument.value);
    argument.for_each_leaf(call.builder.sources, [&](const std::string& label, const Object& leaf) {
      if (leaf.kind() != Object::kTerm) {
        refuse(ErrorCode::kBadArgument, argument.span,
               fmt::format("{} takes values here, but {} is {}", call.operation.name,
                           argument.value.is_tree() ? label : "this", leaf.description()),
               fmt::format("pass options by keyword: {}({})", call.operation.name, call.operation.signature));
      }
      tensors.push_back(as_tensor(leaf.term()));
      labels.push_back(label);
    });
  }
  arrangement_ = given.size() == 1 ? given[0] : Object::list(std::move(given));
}

}  // namespace spmdrun
