#include "ops/library/float8.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <vector>

#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

bool does_arithmetic(const Op& op) {
  if (const auto* map = std::get_if<op::Elementwise>(&op)) {
    using enum ElementwiseOp;
    // PyTorch has `abs` for these types too, and isfinite is written with it.
    return map->formula != kCopy && map->formula != kWhere && map->formula != kAbs && !is_comparison(map->formula);
  }
  if (const auto* collective = std::get_if<op::Collective>(&op)) return reduces(collective->kind);
  const OpTraits::Kind kind = traits_of(op).kind;
  return kind != OpTraits::kControl && kind != OpTraits::kView && kind != OpTraits::kExact;
}

bool is_float8_value(const ValueRef& value) { return is_float8(value.dtype()); }

[[noreturn]] void refuse_float8_arguments(const Call& call) {
  const std::string_view wider = name_of(call.builder.default_float);
  std::string message;
  std::vector<Edit> casts;
  for (const Argument& argument : call.arguments()) {
    const std::vector<ValueRef> terms = argument.value.terms();
    const auto narrow = std::ranges::find_if(terms, is_float8_value);
    if (narrow == terms.end()) continue;
    const std::string text = call.text(argument.span);
    const bool is_tensor = argument.value.is_tensor();
    if (message.empty()) {
      message = fmt::format("{} does arithmetic, but {} {} {}",
                            call.has("codec") ? "a codec" : "`" + call.builder.subject.name + "`", text,
                            is_tensor ? "is" : "holds", name_of(narrow->dtype()));
    }
    casts.push_back({argument.span, is_tensor ? fmt::format("cast({}, {})", text, wider)
                                              : fmt::format("map(cast, {}, dtype={})", text, wider)});
  }
  DiagnosticBuilder(call.builder, ErrorCode::kWrongType, message)
      .because("an 8-bit float can only be cast, rearranged, selected, compared and communicated")
      .remedy("cast first", std::move(casts))
      .raise();
}

}  // namespace

void refuse_float8_arithmetic(const Call& call) {
  // A backward pass follows forward steps that have been checked, and keeps its gradients in wider types.
  if (call.operation.name == "grad") return;
  // PyTorch's collectives reduce these types, although its operators do not.
  if (is_among(call.operation.name, {"reduce", "all_reduce", "reduce_scatter"}) && !call.has("codec")) return;
  // The 8-bit arguments, and the floats that the call has made of them: `mean` would widen them first.
  std::set<ValueId> narrow;
  for (const Argument& argument : call.arguments()) {
    for (const ValueRef& term : argument.value.terms()) {
      if (is_float8_value(term)) narrow.insert(term.id());
    }
  }
  const Graph& graph = call.builder.graph;
  for (int at = call.builder.scope().begin; at < graph.size() && !narrow.empty(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (std::ranges::none_of(instruction.operands, [&](ValueId operand) { return narrow.contains(operand); })) continue;
    if (does_arithmetic(instruction.op)) refuse_float8_arguments(call);
    for (const ValueId result : instruction.results) {
      if (is_float(graph.type(result).dtype)) narrow.insert(result);
    }
  }
}

}  // namespace spmdrun
