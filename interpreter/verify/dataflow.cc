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
  const auto result = std::ranges::lower_bound(definer.results, value) - definer.results.begin();
  if (std::holds_alternative<op::For>(definer.op)) {
    if (result == 0) return {};
    return {definer.operands[result - 1], graph.instructions[graph.body(definer).end].operands[result - 1]};
  }
  if (traits_of(definer.op).has(OpTraits::kPairsUp)) return {definer.operands[result]};
  return definer.operands;
}

ValueSet ancestors(const Graph& graph, std::vector<ValueId> values, const ValueSet& stops) {
  return closure(graph, std::move(values), stops, [&](ValueId value) { return operands_of(graph, value); });
}

ValueSet descendants(const Graph& graph, const std::function<bool(ValueId)>& is_root) {
  std::vector<ValueId> roots;
  std::vector<std::vector<ValueId>> users(graph.values.size());
  for (const Instruction& instruction : graph.instructions) {
    for (const ValueId result : instruction.results) {
      if (is_root(result)) roots.push_back(result);
      for (const ValueId operand : operands_of(graph, result)) users[operand].push_back(result);
    }
  }
  return closure(graph, std::move(roots), {}, [&](ValueId value) { return users[value]; });
}

Span step_that_binds(const Graph& graph, ValueId value, Span otherwise) {
  while (std::holds_alternative<op::Yield>(graph.definer(value).op)) value = operands_of(graph, value)[0];
  const Location& location = graph.location(graph.definer(value));
  if (location.backward && location.grad.exists()) return location.grad;
  if (location.step.exists()) return location.step;
  return location.span.exists() ? location.span : otherwise;
}

Span span_in_program(const Graph& graph, const Location& location) {
  Span span = location.span;
  for (int frame = location.frame; span.exists() && !graph.is_user_code(span) && frame != 0;
       frame = graph.frames[frame].parent)
    span = graph.frames[frame].span;
  return span;
}

const Instruction* replaced_product(const Graph& graph, const Instruction& instruction) {
  const auto* attention = std::get_if<op::Attention>(&instruction.op);
  if (attention == nullptr || !attention->is_spelt_out) return nullptr;
  // Only the steps that arrange the operands come between the two.
  for (int at = graph.values[instruction.results[0]].definer; at-- > 0;) {
    const Instruction& earlier = graph.instructions[at];
    if (graph.location(earlier).span != graph.location(instruction).span) break;
    if (std::holds_alternative<op::DotGeneral>(earlier.op))
      return graph.values[earlier.results[0]].is_replaced ? &earlier : nullptr;
  }
  return nullptr;
}

const Instruction* replaced_scores(const Graph& graph, const Instruction& instruction) {
  if (!is_attention(instruction.op)) return nullptr;
  const auto is_replaced = [&](ValueId value) {
    return graph.values[value].is_replaced && !graph.type(value).is_number;
  };
  const auto is_product = [](const Instruction& other) { return std::holds_alternative<op::DotGeneral>(other.op); };
  // A backward step has the span of its forward step.
  const auto product = std::ranges::find_if(graph.instructions, [&](const Instruction& other) {
    return is_product(other) && is_replaced(other.results[0]) &&
           graph.location(other).span == graph.location(instruction).span;
  });
  if (product == graph.instructions.end()) return nullptr;
  // One einsum cannot hold a softmax, so this was the second product.
  for (const Instruction* step = &*product;;) {
    const auto operand = std::ranges::find_if(step->operands, is_replaced);
    if (operand == step->operands.end()) return nullptr;
    step = &graph.definer(*operand);
    if (is_product(*step)) return step;
  }
}

void FaultTracker::flow_as_written(const Instruction& instruction) {
  if (started_ == 0) return;
  flow(instruction);
  if (const Instruction* product = replaced_product(graph_, instruction))
    faults_[instruction.results[0]] = faults_[product->results[0]];
}

void FaultTracker::flow(const Instruction& instruction) {
  if (started_ == 0) return;
  propagate(graph_, instruction, faults_, [](const std::vector<FaultPtr>& given) {
    FaultPtr earliest;
    for (const FaultPtr& fault : given) {
      if (fault && (!earliest || fault->time < earliest->time)) earliest = fault;
    }
    return earliest;
  });
}

}  // namespace spmdrun::verification
