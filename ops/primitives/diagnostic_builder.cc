#include "ops/primitives/diagnostic_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace spmdrun {
namespace {

// The operand from which a value inherited its placement along `axis`, if it did.
ValueId inherited_from(const Graph& graph, ValueId value, int axis) {
  const Instruction& definer = graph.definer(value);
  const Placement placement = graph.layout(value).placements[axis];
  const auto is_alike = [&](ValueId operand) {
    const Placement other = graph.layout(operand).placements[axis];
    return other == placement || (other.kind == Placement::kSharded && placement.kind == Placement::kSharded);
  };
  const auto* collective = std::get_if<op::Collective>(&definer.op);
  if (collective != nullptr && has_axis(collective->axes, axis)) return kNoValue;
  if (definer.results.size() > 1) {
    // A loop's first result is its index, which has no operand.
    const auto from_end = static_cast<size_t>(definer.results.back() - value);
    return from_end < definer.operands.size() ? definer.operands[definer.operands.size() - 1 - from_end] : kNoValue;
  }
  const auto found = std::ranges::find_if(definer.operands, is_alike);
  return found == definer.operands.end() ? kNoValue : *found;
}

// How a value came to be on one rank along an axis.
struct HolderOrigin {
  bool drops_other_pieces = false;  // it was computed from that rank's piece of a varying value
  Span collective;                  // that left one of its operands there, if one did
};

HolderOrigin holder_origin(const Graph& graph, ValueId value, int axis) {
  HolderOrigin origin;
  std::set<ValueId> seen;
  for (std::vector<ValueId> pending = {value}; !pending.empty();) {
    const Instruction& definer = graph.definer(pending.back());
    pending.pop_back();
    if (const auto* collective = std::get_if<op::Collective>(&definer.op);
        collective != nullptr && has_axis(collective->axes, axis)) {
      if (definer.results.size() == 1) origin.collective = graph.location(definer).span;
      continue;
    }
    for (const ValueId operand : definer.operands) {
      const Placement::Kind kind = graph.layout(operand).placements[axis].kind;
      origin.drops_other_pieces |= kind == Placement::kVarying && !graph.type(operand).is_number;
      if (kind == Placement::kOn && seen.insert(operand).second) pending.push_back(operand);
    }
  }
  return origin;
}

ValueId first_placed(const Graph& graph, ValueId value, int axis) {
  for (ValueId earlier = value; earlier != kNoValue; earlier = inherited_from(graph, value, axis)) value = earlier;
  return value;
}

std::string reason_for(const Graph& graph, ValueId value, int axis) {
  const Instruction& definer = graph.definer(value);
  const Placement placement = graph.layout(value).placements[axis];
  const std::string where = over(graph.mesh, only_axis(axis));
  if (graph.location(definer).backward) {
    if (placement.kind == Placement::kVarying) return ": in per_rank, each rank has its own gradient";
    return placement.kind == Placement::kPartial
               ? ": the ranks did different work here, so each has a partial sum of the gradient"
               : "";
  }
  if (std::holds_alternative<op::Input>(definer.op)) {
    return placement == Placement::on(0) ? ": an input starts on rank 0 unless it has a placement" : "";
  }
  if (placement.kind == Placement::kVarying) return ": in per_rank, each rank works on its own local tensor";
  if (placement.kind != Placement::kPartial) return "";
  if (std::holds_alternative<op::Take>(definer.op)) return ": the table's rows are sharded" + where;
  if (std::holds_alternative<op::DotGeneral>(definer.op))
    return ": the dimension that is summed over is sharded" + where;
  return std::holds_alternative<op::Reduce>(definer.op) ? ": the reduced dimension is sharded" + where : "";
}

std::string axis_names(const Mesh& mesh, AxisSet axes) {
  std::string names;
  for (const int axis : axes_in(axes)) names += (names.empty() ? "" : ", ") + mesh.name(axis);
  return axes_in(axes).size() == 1 ? names : "[" + names + "]";
}

// `x`, unless the call made it from an argument that is placed otherwise along `axis`. Then it is the argument that has
// that kind of placement, as `x` is in clamp(x, low, high) if it alone is on one rank.
ValueRef placed_argument(const ValueRef& x, int axis) {
  if (x.is_known()) return x;
  const Span span = span_of(x);
  ValueId alike = kNoValue;
  for (const Subject::Argument& argument : x.builder().subject.arguments) {
    if (argument.value == kNoValue) continue;
    if (x.builder().graph.layout(argument.value).placements[axis].kind != x.placement(axis).kind) continue;
    if (argument.span == span) return x;
    if (alike == kNoValue) alike = argument.value;
  }
  return alike == kNoValue || !span.exists() ? x : ValueRef(x.builder(), alike);
}

}  // namespace

AxisSet with_later_cuts(const Layout& layout, AxisSet axes) {
  for (const Dim& dim : layout.dims) {
    auto cut = std::ranges::find_if(dim.cuts, [&](const Cut& each) { return has_axis(axes, each.axis); });
    for (; cut != dim.cuts.end(); ++cut) axes |= only_axis(cut->axis);
  }
  return axes;
}

namespace {

// The argument of the present call that `x` is, or that the call made it from.
const Subject::Argument* argument_of(const ValueRef& x) {
  const Builder& builder = x.builder();
  for (ValueId value = x.id(); value != kNoValue;) {
    for (const Subject::Argument& argument : builder.subject.arguments) {
      if (argument.value == value) return &argument;
    }
    const Instruction& definer = builder.graph.definer(value);
    if (builder.graph.location(definer).span != builder.location().span || definer.operands.empty()) break;
    value = definer.operands[0];
  }
  for (const Subject::Argument& argument : builder.subject.arguments) {
    if (argument.value == kNoValue && x.is_number()) return &argument;
  }
  return nullptr;
}

std::string leaf_text_of(const ValueRef& x) {
  const Subject::Argument* argument = argument_of(x);
  return argument == nullptr || argument->leaf.empty() ? text_of(x) : argument->leaf;
}

}  // namespace

Span span_of(const ValueRef& x) {
  const Subject::Argument* argument = argument_of(x);
  return argument == nullptr ? Span() : argument->span;
}

std::string text_of(const ValueRef& x) {
  const Span span = span_of(x);
  return span.exists() ? std::string(x.builder().sources.text(span)) : "one operand";
}

std::string over(const Mesh& mesh, AxisSet axes) {
  return mesh.axis_count() == 1 && mesh.name(0) == "world" ? "" : " over " + axis_names(mesh, axes);
}

std::string axis_option(const Mesh& mesh, AxisSet axes) {
  return mesh.axis_count() == 1 ? "" : ", axis=" + axis_names(mesh, axes);
}

std::string describe(const ValueRef& x, int axis) {
  const ValueRef argument = placed_argument(x, axis);
  return fmt::format("{} is {}{}", leaf_text_of(argument), argument.placement(axis).to_string(),
                     over(x.builder().mesh(), only_axis(axis)));
}

AxisSet partial_axes_of(const ValueRef& x) { return x.is_known() ? 0 : x.layout().axes_where(Placement::kPartial); }

bool is_placed_by_gradient(const ValueRef& x, int axis) {
  const Graph& graph = x.builder().graph;
  return graph.location(graph.definer(first_placed(graph, x.id(), axis))).backward;
}

std::string replicated_text(const ValueRef& x, AxisSet axes, std::string text) {
  const Layout& layout = x.layout();
  const auto wrap = [&](std::string_view step, AxisSet some, std::string_view options) {
    if (some != 0) text = fmt::format("{}({}{}{})", step, text, options, axis_option(x.builder().mesh(), some));
  };
  for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMax, ReduceOp::kMin}) {
    AxisSet some = 0;
    for (const int axis : axes_in(axes))
      some |= layout.placements[axis] == Placement::partial(op) ? only_axis(axis) : 0;
    wrap("all_reduce", some, op == ReduceOp::kSum ? "" : fmt::format(", op={}", name_of(op)));
  }
  wrap("all_gather", with_later_cuts(layout, axes & layout.axes_where(Placement::kSharded)), "");
  wrap("replicate", axes & layout.axes_where(Placement::kOn), "");
  return text;
}

DiagnosticBuilder::DiagnosticBuilder(const Builder& builder, ErrorCode code, std::string message)
    : builder_(builder), diagnostic_{code, std::move(message), builder.location().span} {}

DiagnosticBuilder& DiagnosticBuilder::because(std::string why) {
  diagnostic_.why = std::move(why);
  return *this;
}

DiagnosticBuilder& DiagnosticBuilder::trace(const ValueRef& x, int axis) {
  if (x.is_known()) return *this;
  const Graph& graph = builder_.graph;
  const ValueId value = first_placed(graph, x.id(), axis);
  const Location& location = graph.location(graph.definer(value));
  const std::string placement = graph.layout(value).placements[axis].to_string();
  const Label origin = {location.span, placement + " from here" + reason_for(graph, value, axis)};
  const auto is_same = [&](const Label& other) { return other.span == origin.span && other.text == origin.text; };
  if (location.span == diagnostic_.span || std::ranges::any_of(diagnostic_.causes, is_same)) return *this;
  diagnostic_.causes.push_back(origin);
  for (int frame = location.frame; frame != 0; frame = graph.frames[frame].parent) {
    if (!graph.frames[frame].is_repeat)
      diagnostic_.causes.push_back({graph.frames[frame].span, "through this call", Label::kViaCall});
  }
  return *this;
}

DiagnosticBuilder& DiagnosticBuilder::also(Span span, std::string text) {
  diagnostic_.causes.push_back({span, std::move(text)});
  return *this;
}

DiagnosticBuilder& DiagnosticBuilder::help(std::string text) {
  diagnostic_.help = std::move(text);
  return *this;
}

DiagnosticBuilder& DiagnosticBuilder::remedy(std::string_view lead, std::vector<Edit> edits) {
  const Span call = diagnostic_.span;
  std::ranges::sort(edits, [](const Edit& a, const Edit& b) { return a.span.begin > b.span.begin; });
  std::string text(builder_.sources.text(call));
  uint32_t untouched_until = call.end;
  for (const Edit& edit : edits) {
    if (edit.span.source != call.source || edit.span.begin < call.begin || edit.span.end > untouched_until) {
      return help(fmt::format("{}: {}", lead, edit.text));
    }
    text.replace(edit.span.begin - call.begin, edit.span.end - edit.span.begin, edit.text);
    untouched_until = edit.span.begin;
  }
  diagnostic_.fix = std::move(edits);
  return help(fmt::format("{}: {}", lead, text));
}

DiagnosticBuilder& DiagnosticBuilder::remedy_by_replicating(std::string_view lead, const ValueRef& x, AxisSet axes) {
  const ValueRef argument = axes == 0 ? x : placed_argument(x, axes_in(axes)[0]);
  for (const int axis : axes_in(axes & argument.layout().axes_where(Placement::kOn))) {
    const HolderOrigin origin = holder_origin(builder_.graph, argument.id(), axis);
    if (!origin.drops_other_pieces) continue;
    // Copies of the result would take the place of the other ranks' own pieces.
    const std::string reason = fmt::format(
        "only one rank has computed {}, from its own local tensor, because the computation uses a value that only that "
        "rank holds",
        text_of(argument));
    if (!builder_.sources.is_user_code(origin.collective))
      return help(reason + "; check whether every rank should have that value first");
    const std::string copied = fmt::format("replicate({}{})", builder_.sources.text(origin.collective),
                                           axis_option(builder_.mesh(), only_axis(axis)));
    return help(fmt::format("{}; give every rank that value first: {}", reason, copied))
        .fix({{origin.collective, copied}});
  }
  return remedy(lead, {{span_of(argument), replicated_text(argument, axes, text_of(argument))}});
}

DiagnosticBuilder& DiagnosticBuilder::fix(std::vector<Edit> edits) {
  diagnostic_.fix = std::move(edits);
  return *this;
}

DiagnosticBuilder& DiagnosticBuilder::or_else(std::string_view text) {
  return help(fmt::format("{}; or {}", diagnostic_.help, text));
}

void DiagnosticBuilder::raise() { throw Refusal(std::move(diagnostic_)); }

}  // namespace spmdrun
