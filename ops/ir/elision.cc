#include "ops/ir/elision.h"

#include <algorithm>
#include <utility>

namespace spmdrun {
namespace {

bool is_loop_boundary(const Op& op) {
  return std::holds_alternative<op::For>(op) || std::holds_alternative<op::Yield>(op);
}

// What a value is computed from. A loop passes its values on one by one.
std::vector<ValueId> sources_of(const Graph& graph, ValueId value) {
  const Instruction& definer = graph.definer(value);
  if (!is_loop_boundary(definer.op)) return definer.operands;
  const ValueId position = value - definer.results[0];
  if (std::holds_alternative<op::Yield>(definer.op)) return {definer.operands[position]};
  if (position == 0) return {};
  return {definer.operands[position - 1], graph.instructions[graph.body(definer).end].operands[position - 1]};
}

// Clears `skipped` for the needed values, and for all that they are computed from.
void keep(const Graph& graph, std::vector<ValueId> needed, std::vector<bool>& skipped) {
  while (!needed.empty()) {
    const ValueId value = needed.back();
    needed.pop_back();
    if (!skipped[value]) continue;
    skipped[value] = false;
    for (const ValueId source : sources_of(graph, value)) needed.push_back(source);
  }
}

// Leaving it out hides neither an exchange nor a fault.
bool has_no_effect(const Graph& graph, ValueId value) {
  const Op& op = graph.definer(value).op;
  if (graph.type(value).is_number) return false;
  if (const auto* slice = std::get_if<op::DynamicSlice>(&op)) return !slice->must_fit;
  if (const auto* map = std::get_if<op::Elementwise>(&op)) {
    return is_float(map->arithmetic) || !divides_by_zero(map->formula, int64_t{0});
  }
  return is_view(op) || std::holds_alternative<op::Iota>(op);
}

// The replaced values, the masks that they are made from, and what loops make of either.
std::vector<bool> elision_candidates(const Graph& graph) {
  std::vector<bool> candidates(graph.values.size());
  for (auto value = static_cast<ValueId>(graph.values.size()); value-- > 0;) {
    if (!candidates[value] && !graph.values[value].is_replaced) continue;
    candidates[value] = true;
    for (const ValueId source : graph.definer(value).operands) {
      if (has_no_effect(graph, source)) candidates[source] = true;
    }
  }
  for (const Instruction& yield : graph.instructions) {
    if (!std::holds_alternative<op::Yield>(yield.op)) continue;
    const Instruction& loop = graph.instructions[graph.body(yield).begin];
    for (size_t i = 0; i < yield.operands.size(); ++i) {
      candidates[loop.results[i + 1]] = candidates[yield.results[i]] = candidates[yield.operands[i]];
    }
  }
  return candidates;
}

}  // namespace

void elide_replaced_values(Graph& graph, const std::vector<ValueId>& kept) {
  if (std::ranges::none_of(graph.values, &Value::is_replaced)) return;
  std::vector<bool> elided = elision_candidates(graph);
  std::vector<ValueId> needed = kept;
  for (const Instruction& instruction : graph.instructions) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe != nullptr ? probe->purpose != op::Probe::kBinding : std::holds_alternative<op::Assert>(instruction.op))
      needed.push_back(instruction.operands[0]);
    for (const ValueId result : instruction.results) {
      if (elided[result]) continue;
      for (const ValueId source : sources_of(graph, result)) needed.push_back(source);
      if (!is_loop_boundary(instruction.op)) break;
    }
  }
  keep(graph, std::move(needed), elided);
  for (size_t value = 0; value < elided.size(); ++value) graph.values[value].is_elided = elided[value];
}

std::vector<bool> skipped_values(const Graph& graph, const std::vector<ValueId>& wanted) {
  std::vector<bool> skipped;
  skipped.reserve(graph.values.size());
  for (const Value& value : graph.values) skipped.push_back(value.is_elided);
  keep(graph, wanted, skipped);
  return skipped;
}

bool is_skipped(const Instruction& instruction, const std::vector<bool>& skipped) {
  if (std::holds_alternative<op::Probe>(instruction.op)) return skipped[instruction.operands[0]];
  return !is_loop_boundary(instruction.op) && !instruction.results.empty() && skipped[instruction.results[0]];
}

}  // namespace spmdrun
