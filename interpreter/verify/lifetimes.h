// Which values an f64 evaluation computes, and how long it holds each.
#pragma once

#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun::eval {

// What an evaluator's user looks at on the way, besides the operands and results of the steps that it takes.
struct Observed {
  bool bindings = true;         // the values at their probes
  std::vector<ValueId> elided;  // these, although they are elided
};

// Whether the value is an input so large that it is better made again than held in f64.
std::vector<bool> large_inputs(const Graph& graph);

class Lifetimes {
 public:
  Lifetimes(const Graph& graph, const std::vector<ValueId>& kept, const Observed& observed);

  // Whether the instruction is passed over: it computes or probes a value that nobody needs.
  bool skips(const Instruction& instruction) const;
  // A large input with few uses, or a rearrangement of one. It is dropped between them, and made again.
  bool is_reloaded(ValueId value) const { return is_reloaded_[value]; }
  // The values that are not needed after an instruction; after a Yield, once the loop is over.
  const std::vector<ValueId>& dying(int at) const { return dying_[at]; }
  // The reloaded values that are not needed for a while.
  const std::vector<ValueId>& idle(int at) const { return idle_[at]; }
  // The other large tensors of floats that are not needed for a while, and whose type is narrower than f64.
  const std::vector<ValueId>& waiting(int at) const { return waiting_[at]; }

 private:
  void find_reloaded(const Graph& graph, const std::vector<ValueId>& kept);
  void find_waiting(const Graph& graph);

  bool sees_bindings_;
  std::vector<bool> skipped_;
  std::vector<bool> is_reloaded_;
  std::vector<std::vector<ValueId>> dying_;
  std::vector<std::vector<ValueId>> idle_;
  std::vector<std::vector<ValueId>> waiting_;
};

}  // namespace spmdrun::eval
