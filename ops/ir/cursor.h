// The order in which a graph's instructions run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

// A program counter, with the index of each loop that it is in.
class Cursor {
 public:
  explicit Cursor(const Graph& graph);

  bool done() const { return at_ == graph_.size(); }
  // The next instruction to run.
  int at() const { return at_; }
  // At a Yield: whether the loop runs again.
  bool repeats() const { return loops_.back().index < loops_.back().last; }
  // At an If, it follows the graph's outcomes unless `takes_branch` is given. A branch that is skipped ends at once.
  void advance(std::optional<bool> takes_branch = std::nullopt);
  // Whether it has just gone from an If straight to its EndIf.
  bool has_skipped() const { return has_skipped_; }
  // From 0 to 1.
  double fraction_done() const { return std::min(1.0, executed_ / total_); }

  // The index of the innermost loop.
  int64_t loop_index() const { return loops_.back().index; }
  // The rest take an instruction within the present loops.
  // Where in the program's execution a Probe is: (site, iteration) for each frame, then its site, purpose and part.
  // Keys rise in the order of execution, and equal keys in the graph and in its reference are the same point.
  std::vector<int64_t> key(const Instruction& probe) const;
  // Like a key, but for any instruction, and not in order. Those that one operation is written with share a position.
  std::vector<int64_t> position(const Instruction& instruction) const;
  // Of the repeats around it, outermost first.
  std::vector<int64_t> iterations(const Instruction& instruction) const;

 private:
  struct Loop {
    ValueId counter;
    int64_t index;
    int64_t last;
  };
  int64_t iteration_of(const CallFrame& frame) const;

  const Graph& graph_;
  int at_ = 0;
  std::vector<Loop> loops_;
  std::vector<uint64_t> entries_;  // of each branch: how often its If has run
  bool has_skipped_ = false;
  double executed_ = 0;
  double total_ = 0;
};

// The same for every iteration of a probe, whether or not its loops were unrolled.
std::vector<int> site_of_probe(const Graph& graph, const Instruction& probe);

}  // namespace spmdrun
