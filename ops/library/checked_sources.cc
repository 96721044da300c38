#include <fmt/core.h>

#include "ops/library/families.h"
#include "ops/library/sources.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

std::string_view what_ranks_hold(Placement placement) {
  switch (placement.kind) {
    case Placement::kSharded:
      return "the ranks hold different blocks of it, not terms of a sum or copies";
    case Placement::kPartial:
      return "the ranks hold terms that have yet to be reduced";
    case Placement::kOn:
      return "one rank holds all of it, and the others nothing";
    default:
      return "every rank has all of it already";
  }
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
  if (name == "shard" || name == "scatter" || name == "reduce_scatter" || name == "all_to_all") {
    if (have.kind == Placement::kSharded) return written("all_to_all", "dim", call.has("dim") ? "" : ", dim=0");
    return written(have.kind == Placement::kPartial ? "reduce_scatter" : "shard", "dim", op);
  }
  if (have.kind == Placement::kReplicated || name == "as_partial" || name == "sync_grad") return "";
  if (have.kind == Placement::kOn) return written("replicate", "");
  return written(have.kind == Placement::kSharded ? "all_gather" : "all_reduce", "", op);
}

// Leaves out a step that has nothing to do.
void suggest_leaving_out(DiagnosticBuilder& error, const Call& call) {
  const std::vector<Argument> values = call.variadic();
  if (values.size() != 1) {
    error.help("leave this value out of the step");
    return;
  }
  const std::string text(call.builder.sources.text(values[0].span));
  const bool needs_brackets = text.find(' ') != std::string::npos;
  error.remedy("leave the step out", {{call.builder.location().span, needs_brackets ? "(" + text + ")" : text}});
}

[[noreturn]] void refuse_placement(const Call& call, const ValueRef& x, int axis, AxisSet suitable,
                                   Placement::Kind wanted) {
  const Placement have = x.placement(axis);
  const bool sums_replicas = wanted == Placement::kPartial && have.kind == Placement::kReplicated;
  const std::string needed = wanted == Placement::kSharded ? "sharded"
                             : wanted == Placement::kOn    ? "on one rank"
                                                           : Placement{wanted}.to_string();
  DiagnosticBuilder error(
      call.builder, sums_replicas ? ErrorCode::kSumsReplicas : ErrorCode::kWrongPlacement,
      fmt::format("{} needs a value that is {}, but {}", call.operation.name, needed, describe(x, axis)));
  error
      .because(sums_replicas ? "summing the copies would multiply it by the number of ranks"
                             : std::string(what_ranks_hold(have)))
      .trace(x, axis);
  const Span span = call.builder.location().span;
  const std::string other_step = suitable_call(call, x, axis);
  if (suitable != 0) {
    error.remedy(
        fmt::format("it is {}{}", needed, over(call.mesh(), suitable)),
        {{span, call.rewritten(call.operation.name, {"dim", "op", "root", "to", "codec", "feedback", "bucket_mb"},
                               axis_option(call.mesh(), suitable))}});
    if (!other_step.empty()) error.or_else(other_step);
  } else if (!other_step.empty()) {
    error.remedy("use the step for that placement", {{span, other_step}});
  } else if (wanted == Placement::kReplicated && have.kind == Placement::kVarying) {
    error.because("nothing says that the ranks hold the same value")
        .help(fmt::format("if they do, claim that first: assume({}, replicated)", text_of(x)));
  } else if (wanted == Placement::kReplicated && have.kind != Placement::kPartial) {
    error.remedy_by_replicating("give every rank all of it first", x, call.axes());
  } else {
    suggest_leaving_out(error, call);
  }
  error.raise();
}

void require_own_op(const Call& call, const Request& request, const ValueRef& x) {
  for (const int axis : axes_in(request.axes)) {
    const ReduceOp op = x.placement(axis).op;
    if (op == request.op && !request.averages) continue;
    const std::string option = op == ReduceOp::kSum ? "" : fmt::format(", op={}", name_of(op));
    DiagnosticBuilder(
        call.builder, ErrorCode::kWrongReduceOp,
        fmt::format("op={} does not suit it: {}", request.averages ? "avg" : name_of(request.op), describe(x, axis)))
        .because(request.averages
                     ? "the terms add up to the value, so their average is too small by the number of ranks"
                     : fmt::format("its whole value is the {} of the ranks' pieces", name_of(op)))
        .trace(x, axis)
        .remedy(
            "use its own",
            {{call.builder.location().span,
              call.rewritten(call.operation.name, {"axis", "dim", "root", "codec", "feedback", "bucket_mb"}, option)}})
        .raise();
  }
}

void require_last_cuts(const Call& call, const ValueRef& x, AxisSet axes) {
  if (without_cuts(x.layout(), axes)) return;
  AxisSet later = 0;
  for (const Dim& dim : x.layout().dims) {
    for (size_t i = 0; i < dim.cuts.size(); ++i)
      later |= (dim.prefix(i).cut_axes() & axes) != 0 ? only_axis(dim.cuts[i].axis) : 0;
  }
  const int axis = axes_in(later & ~axes)[0];
  DiagnosticBuilder(
      call.builder, ErrorCode::kGatherOrder,
      fmt::format("{} cut the blocks of {} again, so it has to be gathered first", call.mesh().name(axis), text_of(x)))
      .because("these ranks' pieces are not next to each other in the whole")
      .trace(x, axis)
      .remedy("gather over both",
              {{call.builder.location().span, call.rewritten(call.operation.name, {"dim", "root", "bucket_mb"},
                                                             axis_option(call.mesh(), axes | later))}})
      .raise();
}

}  // namespace

void require_placement(const Call& call, const ValueRef& x, AxisSet axes, const std::vector<Placement::Kind>& kinds) {
  AxisSet suitable = 0;
  for (const Placement::Kind kind : kinds) suitable |= x.layout().axes_where(kind);
  if ((axes & ~suitable) != 0) refuse_placement(call, x, axes_in(axes & ~suitable)[0], suitable, kinds[0]);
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

}  // namespace spmdrun
