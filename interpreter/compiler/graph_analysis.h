#pragma once

#include <climits>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "interpreter/compiler/routes.h"
#include "ops/ir/graph.h"

namespace spmdrun {

// What the plans of all ranks need to know about a graph, worked out once.
struct GraphAnalysis {
  explicit GraphAnalysis(const Graph& graph, std::vector<ValueId> outputs = {}, std::vector<bool> probed = {});

  bool is_probed(int instruction) const { return !probed.empty() && probed[instruction]; }
  // For each rank, the members of its group that take its piece in a shift.
  const PerRank<std::vector<int>>& readers(const op::Collective& shift);

  const Graph& graph;
  const std::vector<ValueId> outputs;
  const std::vector<bool> probed;

  std::vector<RankSet> holder_sets;  // all that differ; the first is every rank
  std::vector<int> value_holders;    // an index into those for each value,
  std::vector<int> runners;          // and for each instruction: the ranks that may have a part in it

  // For each value: whether nothing computes it (see ops/ir/elision.h), and the last instruction that reads it. The
  // outputs are read at graph.size(), and a probed result just after its instruction.
  static constexpr int kNeverRead = INT_MAX;
  std::vector<bool> skipped;
  std::vector<int> last_read;

  // Of each instruction, and last of the end. A collective takes one for each operand, to number its exchanges.
  std::vector<uint64_t> positions;
  uint64_t length = 0;  // of a run, with every iteration

 private:
  void find_holders();
  void find_reads();
  void count_positions();

  std::unordered_map<const op::Collective*, PerRank<std::vector<int>>> readers_;
};

// An Elementwise that only broadcasts its operand, and so is a view of it.
bool only_expands(const Graph& graph, const Instruction& instruction);

// One operand of a collective with its result, as a rank that sends or receives it sees them.
struct BucketEntry {
  ValueId own = kNoValue;    // the operand that the rank sends, or the result that it receives
  ValueId other = kNoValue;  // the far side
};

// The operands of a collective that share a route, and so go in one exchange.
struct Bucket {
  struct Route {
    DType dtype = DType::kF32;
    AxisSet axes = 0;
    Holders senders;
    Holders receivers;

    bool operator==(const Route&) const = default;
  };

  Route route;
  int first_operand = 0;
  std::vector<BucketEntry> sent;
  std::vector<BucketEntry> received;
};

// The graph as one rank sees it.
class RankView {
 public:
  RankView(GraphAnalysis& analysis, int rank);

  GraphAnalysis& analysis() const { return analysis_; }
  const Graph& graph() const { return analysis_.graph; }
  const Mesh& mesh() const { return graph().mesh; }
  int rank() const { return rank_; }

  bool has_part_in(int instruction) const { return is_holder_[analysis_.runners[instruction]]; }
  bool holds(ValueId value) const { return is_holder_[analysis_.value_holders[value]]; }
  // The rank's exchanges in a Collective, in an order that all the members of its group agree on.
  std::vector<Bucket> buckets_of(const Instruction& instruction) const;

 private:
  GraphAnalysis& analysis_;
  int rank_;
  std::vector<bool> is_holder_;  // for each of holder_sets
};

// Each rank's class, whose ranks can share a plan. Classes are numbered in the order of their first ranks.
std::vector<int> classify_ranks(const GraphAnalysis& analysis);

}  // namespace spmdrun
