// Where a communication step's operand has to be.
#pragma once

#include <utility>
#include <vector>

#include "ops/library/call.h"

namespace spmdrun {

// A communication step as written, without its operands.
struct Request {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  AxisSet axes = 0;
  ReduceOp op = ReduceOp::kSum;
  bool averages = false;
  GradRule grad = GradRule::kAdjoint;
};

// Outside per_rank: refuses an `x` that is not placed as the step needs, with the step that would suit it.
ValueRef checked_source(const Call& call, const Request& request, const ValueRef& x);
// Refuses an `x` that is not one of `kinds` along all of `axes`.
void require_placement(const Call& call, const ValueRef& x, AxisSet axes, const std::vector<Placement::Kind>& kinds);

// Placements that are asserted for varying pieces, axis by axis.
using Claims = std::vector<std::pair<int, Placement>>;
Claims claims_for(AxisSet axes, Placement placement);

// Inside per_rank: takes any pieces, and sees them as what the step needs.
ValueRef claimed_source(const Call& call, const Request& request, const ValueRef& x);
// The dimension that a gather or all_to_all joins pieces along, if it is the same for all of `axes`; else -1.
int joined_dim(const Call& call, const ValueRef& x, AxisSet axes);
// Gives each varying axis its placement. The first sharding of a dimension is its first cut.
ValueRef join(const ValueRef& pieces, const Claims& claims);
// Refuses an `x` that some ranks along `axes` do not hold.
void require_on_all(const ValueRef& x, AxisSet axes);

// A root or `to`: an index within the group.
int member_index(const Call& call, std::string_view name, AxisSet axes);

}  // namespace spmdrun
