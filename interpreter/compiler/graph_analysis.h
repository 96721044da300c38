#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "interpreter/compiler/routes.h"
#include "ops/ir/graph.h"

namespace spmdrun {

// What the plans of all ranks need to know about a graph, worked out once.
struct GraphAnalysis {
  GraphAnalysis(const Graph& graph, const std::vector<ValueId>& outputs, const std::vector<bool>& probed);

  bool is_probed(int instruction) const { return !probed.empty() && probed[instruction]; }
  // For each rank, the members of its group that take its piece in a shift.
  const PerRank<std::vector<int>>& readers(const op::Collective& shift);

  const Graph& graph;
  const std::vector<ValueId>& outputs;
  const std::vector<bool>& probed;

  std::vector<Holders> holder_sets;  // all that differ; the first is every rank
  std::vector<int> value_holders;    // an index into those for each value,
  std::vector<int> runners;          // and for each instruction: the ranks that may have a part in it
  std::vector<bool> is_read;         // for each value

  // Of each instruction, and last of the end. A collective takes one for each operand, to number its exchanges.
  std::vector<uint64_t> positions;
  uint64_t length = 0;  // of a run, with every iteration

 private:
  void find_holders();
  void count_positions();

  std::unordered_map<const op::Collective*, PerRank<std::vector<int>>> readers_;
};

// Ranks that can share a plan.
struct RankClasses {
  std::vector<int> of_rank;
  std::vector<int> first_ranks;
};
RankClasses classify_ranks(const GraphAnalysis& analysis);

}  // namespace spmdrun
