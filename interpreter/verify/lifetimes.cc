#include "interpreter/verify/lifetimes.h"

#include <algorithm>
#include <utility>

#include "ops/ir/elision.h"

namespace spmdrun::eval {
namespace {

// An input is large if it has so many elements, and all inputs together have the second number.
constexpr double kLargeInput = 1 << 16;
constexpr double kLargeInputs = 1 << 22;
// A weight has three: in the forward pass, the backward pass and the update.
constexpr size_t kMaxReloads = 8;
// A value stays if it is used again within so many instructions.
constexpr int kShortWait = 8;

// Whether its one result has just the elements of its one operand.
bool rearranges(const Instruction& instruction) {
  const auto* collective = std::get_if<op::Collective>(&instruction.op);
  return instruction.operands.size() == 1 &&
         (is_view(instruction.op) || (collective != nullptr && !reduces(collective->kind)));
}

double element_count_of(const Graph& graph, ValueId value) {
  double count = 1;
  for (const Dim& dim : graph.layout(value).dims) count *= static_cast<double>(dim.whole.at(0));
  return count;
}

}  // namespace

std::vector<bool> large_inputs(const Graph& graph) {
  std::vector<bool> is_large(graph.values.size());
  double total = 0;
  for (const Instruction& instruction : graph.instructions) {
    if (!std::holds_alternative<op::Input>(instruction.op)) break;
    const double count = element_count_of(graph, instruction.results[0]);
    is_large[instruction.results[0]] = count >= kLargeInput;
    total += count;
  }
  return total >= kLargeInputs ? is_large : std::vector<bool>(graph.values.size());
}

Lifetimes::Lifetimes(const Graph& graph, const std::vector<ValueId>& kept, const Observed& observed)
    : sees_bindings_(observed.bindings),
      is_reloaded_(large_inputs(graph)),
      dying_(graph.size()),
      idle_(graph.size()),
      waiting_(graph.size()) {
  std::vector<ValueId> wanted = kept;
  wanted.insert(wanted.end(), observed.elided.begin(), observed.elided.end());
  skipped_ = skipped_values(graph, wanted);

  std::vector<int> last(graph.values.size(), -1);
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (skips(instruction)) continue;
    for (const ValueId value : instruction.operands) {
      // A value from before a loop lasts for all of it.
      int until = at;
      for (const Region* loop = &graph.regions[instruction.region]; loop->begin > graph.values[value].definer;
           loop = &graph.regions[loop->parent]) {
        until = loop->end;
      }
      last[value] = std::max(last[value], until);
    }
    for (const ValueId value : instruction.results) last[value] = at;
  }
  for (const ValueId value : kept) last[value] = -1;
  for (ValueId value = 0; value < std::ssize(last); ++value) {
    if (last[value] >= 0) dying_[last[value]].push_back(value);
  }
  if (std::ranges::find(is_reloaded_, true) == is_reloaded_.end()) return;
  find_reloaded(graph, kept);
  find_waiting(graph);
}

bool Lifetimes::skips(const Instruction& instruction) const {
  const auto* probe = std::get_if<op::Probe>(&instruction.op);
  return (probe != nullptr && probe->purpose == op::Probe::kBinding && !sees_bindings_) ||
         is_skipped(instruction, skipped_);
}

void Lifetimes::find_reloaded(const Graph& graph, const std::vector<ValueId>& kept) {
  std::vector<std::vector<int>> uses(graph.values.size());
  std::vector<bool> must_stay(graph.values.size());
  for (const ValueId value : kept) must_stay[value] = true;
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (skips(instruction)) continue;
    for (const ValueId value : instruction.operands) {
      uses[value].push_back(at);
      if (instruction.region != 0) must_stay[value] = true;
    }
  }
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (instruction.results.size() != 1) continue;
    const ValueId value = instruction.results[0];
    const bool can_be = rearranges(instruction) ? is_reloaded_[instruction.operands[0]] : is_reloaded_[value];
    is_reloaded_[value] = false;
    if (!can_be || must_stay[value] || skips(instruction)) continue;
    std::vector<int> pauses;
    int previous = at;
    for (const int use : uses[value]) {
      if (use - previous > kShortWait) pauses.push_back(previous);
      previous = use;
    }
    if (pauses.size() > kMaxReloads) continue;
    is_reloaded_[value] = true;
    for (const int pause : pauses) idle_[pause].push_back(value);
  }
}

void Lifetimes::find_waiting(const Graph& graph) {
  // Where each value was made or last used, unless that was in a loop.
  std::vector<int> previous(graph.values.size(), -1);
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (skips(instruction)) continue;
    for (const ValueId value : instruction.operands) {
      const DType dtype = graph.type(value).dtype;
      if (previous[value] >= 0 && at - previous[value] > kShortWait && !is_reloaded_[value] && is_float(dtype) &&
          dtype != DType::kF64 && element_count_of(graph, value) >= kLargeInput) {
        waiting_[previous[value]].push_back(value);
      }
    }
    for (const std::vector<ValueId>* values : {&instruction.operands, &instruction.results}) {
      for (const ValueId value : *values) previous[value] = instruction.region == 0 ? at : -1;
    }
  }
}

}  // namespace spmdrun::eval
