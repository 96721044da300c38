#include "interpreter/verify/gradient_ledger.h"

#include <algorithm>

namespace spmdrun::verification {
namespace {

bool is_linear(const Instruction& instruction) {
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  if (map == nullptr) return !std::holds_alternative<op::DotGeneral>(instruction.op);
  return map->formula <= ElementwiseOp::kNeg ||
         (map->formula >= ElementwiseOp::kAdd && map->formula <= ElementwiseOp::kDiv);
}

ValueSet source_values(const Graph& graph) {
  ValueSet sources(graph.values.size());
  for (const Instruction& instruction : graph.instructions) {
    if (as_gradient_source(instruction) != nullptr) sources[instruction.operands[0]] = true;
  }
  return sources;
}

}  // namespace

const op::Probe* as_gradient_source(const Instruction& instruction) {
  const auto* probe = std::get_if<op::Probe>(&instruction.op);
  return probe != nullptr && probe->purpose == op::Probe::kGradient && probe->is_source ? probe : nullptr;
}

GradientSources sources_of(const Graph& graph, const std::vector<ValueId>& values) {
  if (values.empty()) return {};
  const ValueSet between = ancestors(graph, values, source_values(graph));
  ValueSet is_reached(graph.values.size());
  for (const ValueId value : values) is_reached[value] = true;
  for (ValueId value = 0; value < std::ssize(between); ++value) {
    if (!between[value]) continue;
    for (const ValueId operand : operands_of(graph, value)) is_reached[operand] = true;
  }
  GradientSources found;
  for (const Instruction& instruction : graph.instructions) {
    const op::Probe* probe = as_gradient_source(instruction);
    if (probe != nullptr && is_reached[instruction.operands[0]]) found.emplace(probe->site, probe->part);
  }
  return found;
}

GradientLedger::GradientLedger(const Graph& graph) : graph_(graph), is_source_(source_values(graph)) {}

void GradientLedger::agrees(ValueId gradient) { entries_[gradient].agrees_at_last = true; }

void GradientLedger::differs(ValueId gradient, const std::function<GradientDifference()>& describe) {
  Entry& entry = entries_[gradient];
  entry.agrees_at_last = false;
  if (!entry.difference) entry.difference.emplace(describe()).fault.time = ++differences_;
}

std::vector<ValueId> GradientLedger::made_from(std::vector<ValueId> gradients) const {
  std::vector<ValueId> found;
  std::set<ValueId> seen(gradients.begin(), gradients.end());
  while (!gradients.empty()) {
    const ValueId value = gradients.back();
    gradients.pop_back();
    if (is_source_[value] || !is_linear(graph_.definer(value))) continue;
    for (const ValueId operand : operands_of(graph_, value)) {
      if (seen.insert(operand).second) (entries_.contains(operand) ? found : gradients).push_back(operand);
    }
  }
  return found;
}

std::vector<GradientDifference> GradientLedger::suspects(const std::vector<Output>& outputs) const {
  if (differences_ == 0) return {};
  ValueSet always_agrees(graph_.values.size());
  std::vector<ValueId> pending;
  for (const auto& [value, entry] : entries_) {
    always_agrees[value] = !entry.difference;
    if (entry.agrees_at_last) pending.push_back(value);
  }
  std::set<ValueId> mended(pending.begin(), pending.end());
  while (!pending.empty()) {
    pending = made_from(std::move(pending));
    std::erase_if(pending, [&](ValueId source) { return !mended.insert(source).second; });
  }
  std::vector<ValueId> results;
  results.reserve(outputs.size());
  for (const Output& output : outputs) results.push_back(output.value);
  const ValueSet escapes = ancestors(graph_, std::move(results), always_agrees);

  std::vector<GradientDifference> suspects;
  for (const auto& [value, entry] : entries_) {
    if (!entry.difference || (mended.contains(value) && !escapes[value])) continue;
    const std::vector<ValueId> sources = made_from({value});
    const auto differed_before = [&, time = entry.difference->fault.time](ValueId source) {
      const std::optional<GradientDifference>& earlier = entries_.at(source).difference;
      return earlier && earlier->fault.time < time;
    };
    if (std::any_of(sources.begin(), sources.end(), differed_before)) continue;
    suspects.emplace_back(*entry.difference).is_mended = mended.contains(value);
  }
  std::sort(suspects.begin(), suspects.end(), [](const auto& a, const auto& b) { return a.fault.time < b.fault.time; });
  return suspects;
}

}  // namespace spmdrun::verification
