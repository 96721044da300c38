#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// The forward pass, as one backward pass sees it: what `recompute` covers is made again when it is first needed.
class ForwardValues {
 public:
  ForwardValues(Builder& builder, bool per_rank) : builder_(builder), per_rank_(per_rank) {}

  // Whether each rank differentiates its own loss, and so sees only pieces.
  bool per_rank() const { return per_rank_; }
  ValueRef value(ValueId id);

 private:
  using Range = std::pair<int, int>;

  std::optional<Range> recomputed_range(ValueId id) const;
  bool only_moves_data(Range range) const;
  ValueId fresh(ValueId id, bool as_checkpoint);
  void run_again(Range range);
  void copy(int instruction, const std::vector<ValueRef>& operands);

  Builder& builder_;
  bool per_rank_;
  std::set<int> ranges_run_again_;
  std::unordered_map<ValueId, ValueId> copies_;
};

}  // namespace spmdrun
