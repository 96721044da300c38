#include "ops/autograd/backward_calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {

void require_not_detached_by_rank(const Builder& builder, const op::Collective& collective, ValueId operand) {
  const Graph& graph = builder.graph;
  const auto behind_views = [&](ValueId value) -> const Instruction& {
    for (;; value = graph.definer(value).operands[0]) {
      const auto* view = std::get_if<op::View>(&graph.definer(value).op);
      if (view == nullptr || view->purpose == op::View::kDetach) return graph.definer(value);
    }
  };
  const Instruction& choice = behind_views(operand);
  const auto* select = std::get_if<op::SelectByRank>(&choice.op);
  if (select == nullptr || (select->operand.axes() & collective.axes) == 0) return;
  for (const ValueId own : choice.operands) {
    const Instruction& origin = behind_views(own);
    if (!std::holds_alternative<op::View>(origin.op)) continue;
    DiagnosticBuilder(builder, ErrorCode::kWouldHang,
                      fmt::format("the backward pass of some ranks never calls this {}", name_of(collective.kind)))
        .because("its result needs no gradient on those ranks, and the others would wait for ever")
        .also(graph.location(origin).span, "only some ranks detach the tensor that they contribute")
        .help("multiply the tensor by 0 instead of detaching it, or detach it on all ranks")
        .raise();
  }
}

void require_whole_groups(const Builder& builder, const op::Collective& collective,
                          const std::vector<const GradientSum*>& results) {
  const Graph& graph = builder.graph;
  const Mesh& mesh = builder.mesh();
  std::map<RankSet, PathCondition> reached;
  for (const GradientSum* result : results) {
    for (const GradientSum::Term& term : result->terms()) {
      const auto [entry, is_new] = reached.try_emplace(term.value.layout().ranks, term.when);
      if (!is_new) entry->second = entry->second.or_else(term.when);
    }
  }
  RankSet always = RankSet::none();
  ValueId condition = kNoValue;
  for (const auto& [ranks, when] : reached) {
    const ValueId own = when.varying_along(graph, collective.axes);
    if (own == kNoValue) always = always.united(mesh, ranks);
    condition = std::max(condition, own);
  }
  const RankSet others = builder.active().without(mesh, always);
  if (others.empty() ||
      (condition == kNoValue && ((always.axes() | others.axes()) & collective.axes & ~builder.active().axes()) == 0))
    return;
  DiagnosticBuilder error(
      builder, ErrorCode::kWouldHang,
      condition != kNoValue
          ? fmt::format("the ranks may disagree on whether the backward pass calls this {}", name_of(collective.kind))
          : fmt::format("the backward pass of {} never calls this {}", others.to_string(mesh),
                        name_of(collective.kind)));
  error
      .because("a rank whose loss does not use this result skips the backward call, and the others would wait for ever")
      .also(builder.location().grad, "this gradient passes through it");
  if (condition != kNoValue)
    error.also(graph.location(graph.definer(condition)).span, "each rank decides this from its own data");
  error
      .help(
          "make every rank's loss use the result, if necessary as `loss + 0 * sum(value)`, or synchronize the gradient "
          "in a separate step after `grad`")
      .raise();
}

}  // namespace spmdrun
