#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// The forward pass, as one backward pass sees it: what `recompute` covers is made again when it is first needed.
class ForwardValues {
 public:
  explicit ForwardValues(Builder& builder);

  // For the gradient of an instruction in `scope`.
  ValueRef value(ValueId id, int scope);
  // What was made again inside a branch does not exist outside it.
  void forget_from(int instruction);

 private:
  using Range = std::pair<int, int>;
  enum class Use { kByGradient, kAsCheckpoint };

  bool is_inside_row_operation(ValueId id, int scope) const;
  ValueRef compute_again(ValueId id, int scope);
  std::optional<Range> recomputed_range(ValueId id);
  bool meet_other_ranks(Range range);
  bool only_moves_data(Range range) const;
  ValueId rematerialize(ValueId id, Use use);
  void recompute(Range range);
  void copy(int instruction, const std::vector<ValueRef>& operands);

  Builder& builder_;
  const RankSet ranks_;  // that take the gradient
  const bool are_all_ranks_;
  std::map<int, bool> can_recompute_;     // by where the range begins
  std::map<int, int> recomputed_ranges_;  // where each begins, and where its copy does
  std::unordered_map<ValueId, ValueId> copies_;
  std::unordered_map<ValueId, ValueRef> row_copies_;
};

}  // namespace spmdrun
