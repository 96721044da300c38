#include "interpreter/verify/dataflow.h"

#include <algorithm>

namespace spmdrun::verification {
namespace {

template <class Neighbours>
ValueSet closure(const Graph& graph, std::vector<ValueId> pending, const ValueSet& stops,
                 const Neighbours& neighbours) {
  ValueSet found(graph.values.size());
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (found[value] || (!stops.empty() && stops[value])) continue;
    found[value] = true;
    for (const ValueId next : neighbours(value)) pending.push_back(next);
  }
  return found;
}

}  // namespace

std::vector<ValueId> operands_of(const Graph& graph, ValueId value) {
  const Instruction& definer = graph.definer(value);
  // An instruction's results are numbered in order.
  const auto result = std::lower_bound(definer.results.begin(), definer.results.end(), value) - definer.results.begin();
  if (const auto* loop = std::get_if<op::For>(&definer.op)) {
    if (result == 0) return {};
    return {definer.operands[result - 1], graph.instructions[graph.regions[loop->body].end].operands[result - 1]};
  }
  if (std::holds_alternative<op::Yield>(definer.op) || std::holds_alternative<op::Collective>(definer.op))
    return {definer.operands[result]};
  return definer.operands;
}

ValueSet ancestors(const Graph& graph, std::vector<ValueId> values, const ValueSet& stops) {
  return closure(graph, std::move(values), stops, [&](ValueId value) { return operands_of(graph, value); });
}

ValueSet descendants(const Graph& graph, std::vector<ValueId> values) {
  std::vector<std::vector<ValueId>> users(graph.values.size());
  for (const Instruction& instruction : graph.instructions) {
    for (const ValueId result : instruction.results) {
      for (const ValueId operand : operands_of(graph, result)) users[operand].push_back(result);
    }
  }
  return closure(graph, std::move(values), {}, [&](ValueId value) { return users[value]; });
}

std::vector<ValueId> aliases_of(const Graph& graph, ValueId value) {
  std::vector<ValueId> aliases = {value};
  while (std::holds_alternative<op::View>(graph.definer(aliases.back()).op) ||
         std::holds_alternative<op::Yield>(graph.definer(aliases.back()).op)) {
    aliases.push_back(operands_of(graph, aliases.back())[0]);
  }
  return aliases;
}

Span step_that_binds(const Graph& graph, ValueId value, Span otherwise) {
  while (std::holds_alternative<op::Yield>(graph.definer(value).op)) value = operands_of(graph, value)[0];
  const Location& location = graph.location(graph.definer(value));
  if (location.backward && location.grad.exists()) return location.grad;
  if (location.step.exists()) return location.step;
  return location.span.exists() ? location.span : otherwise;
}

}  // namespace spmdrun::verification
