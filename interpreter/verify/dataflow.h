// Dataflow over the IR: static reachability, and taint tracking during an evaluation.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "ops/ir/graph.h"
#include "support/diagnostic.h"

namespace spmdrun::verification {

// One flag for each value of a graph.
using ValueSet = std::vector<bool>;

// The values that `value` directly depends on. In a bucket or a loop, a result depends only on its own operand.
std::vector<ValueId> operands_of(const Graph& graph, ValueId value);

// `values` and everything that they depend on, in any iteration. The search does not enter the values in `stops`.
ValueSet ancestors(const Graph& graph, std::vector<ValueId> values, const ValueSet& stops = {});
// The values for which `is_root` holds, and everything that depends on them.
ValueSet descendants(const Graph& graph, const std::function<bool(ValueId)>& is_root);

// The source of the step that computed `value`, or `otherwise` if it has none.
Span step_that_binds(const Graph& graph, ValueId value, Span otherwise);
// The location's span or, within a library function, that of the program's call.
Span span_in_program(const Graph& graph, const Location& location);

inline bool is_attention(const Op& op) { return traits_of(op).kind == OpTraits::kAttention; }
// If the instruction is attention that the program spelt out: the product of the weights with v, for which it stands.
const Instruction* replaced_product(const Graph& graph, const Instruction& instruction);
// If it is such attention or its gradient: the product of q and k, where the scores are rounded or overflow.
const Instruction* replaced_scores(const Graph& graph, const Instruction& instruction);

// Call it for each executed instruction, to carry what `states` has for its operands on to its results. Where a result
// comes from several operands, `merge` is given their states.
template <class State, class Merge>
void propagate(const Graph& graph, const Instruction& instruction, std::vector<State>& states, const Merge& merge) {
  std::vector<State> given;
  given.reserve(instruction.operands.size());
  for (const ValueId operand : instruction.operands) given.push_back(states[operand]);
  const auto pass_on = [&](const std::vector<ValueId>& values, size_t first) {
    for (size_t i = 0; i < given.size(); ++i) states[values[first + i]] = given[i];
  };
  if (std::holds_alternative<op::For>(instruction.op)) {
    pass_on(instruction.results, 1);
  } else if (std::holds_alternative<op::Yield>(instruction.op)) {
    pass_on(graph.instructions[graph.body(instruction).begin].results, 1);
    pass_on(instruction.results, 0);
  } else if (traits_of(instruction.op).has(OpTraits::kPairsUp)) {
    pass_on(instruction.results, 0);
  } else {
    const State merged = merge(given);
    for (const ValueId result : instruction.results) states[result] = merged;
  }
}

struct Fault {
  Diagnostic diagnostic;
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
  int64_t time = 0;                 // orders the faults of one tracker
};
// Null means no fault.
using FaultPtr = std::shared_ptr<const Fault>;
inline FaultPtr share_fault(Fault fault) { return std::make_shared<const Fault>(std::move(fault)); }

// Dynamic taint tracking: maps each value to the earliest fault that has reached it.
class FaultTracker {
 public:
  explicit FaultTracker(const Graph& graph) : graph_(graph), faults_(graph.values.size()) {}

  // Call it for each executed instruction, to propagate faults from its operands to its results.
  void flow(const Instruction& instruction);
  // The same, but spelt-out attention takes its fault from the steps that it stands for.
  void flow_as_written(const Instruction& instruction);
  const FaultPtr& of(ValueId value) const { return faults_[value]; }
  void start(ValueId value, Fault fault) {
    fault.time = ++started_;
    faults_[value] = share_fault(std::move(fault));
  }
  void clear(ValueId value) { faults_[value] = nullptr; }

 private:
  const Graph& graph_;
  std::vector<FaultPtr> faults_;
  int64_t started_ = 0;
};

}  // namespace spmdrun::verification
