// What the communication operations share: their operands, where those have to be, codecs and buckets.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/library/call.h"
#include "ops/primitives/call_matcher.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {

// The values given to a step that takes several, or trees of them, and gives back as many in the same arrangement.
class TensorList {
 public:
  explicit TensorList(const Call& call);

  std::vector<ValueRef> tensors;  // numbers have become scalars
  std::vector<std::string> labels;

  Object arranged(const std::vector<ValueRef>& results) const { return arrangement_.with_terms(results); }
  // The result of a communication step on one device, or over no axis.
  Object passed_through() const {
    return arranged(tensors).map_terms([](const ValueRef& x) { return pass_through(x); });
  }

 private:
  Object arrangement_;
};

// Runs `step`. If its `axis` is a tree, as partial_axes(tree) gives, it runs once for each set of axes in that tree, on
// the leaves that have it.
Object for_each_axis_set(Call& call, const std::function<Object(Call&)>& step);

// All the axes that `axis` names, also if it is a tree.
AxisSet all_axes_of(const Call& call);

// Runs `step` once for all the ranks of each group, which may be at different steps. With `async`, it gives a handle.
// `describe` completes the call for matching, and returns something that is arranged as the step's results are.
Object with_other_ranks(Call& call, AxisSet axes, const std::function<Object(const Call&, RankCall&)>& describe,
                        const std::function<Object(Call&)>& step);
// The same for a step that gives back its values as they are arranged, and whose calls need only the same name.
Object with_other_ranks(Call& call, Matcher::Kind kind, const std::function<Object(Call&)>& step);
// Adds an option that calls must agree in.
void add_option(RankCall& call, std::string_view name, std::string_view value);

void require_per_rank(const Call& call, std::string help);
// The steps in messages.cc.
Object send_message(Call& call);
Object recv_step(Call& call);
Object barrier_step(Call& call);
Object wait_step(Call& call);
// all_to_all with `counts`.
Object ragged_step(Call& call, GradRule rule);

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

// The shardings that `x` has along `axes`, in the order of its cuts.
Claims claims_for_cuts(const ValueRef& x, AxisSet axes);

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

// Refuses a `codec` or `feedback` that is not understood.
void check_codec(const Call& call);

// Sums one bucket of partial values, in a Scope::kCodec. `first` is its first tensor's position among the step's.
std::vector<ValueRef> all_reduce_encoded(Call& call, const Request& request,
                                         const std::vector<CollectiveOperand>& operands, size_t first);

// Calls `send` with each bucket and the position of its first tensor, and returns all the results.
std::vector<ValueRef> in_buckets(
    const Call& call, const std::vector<CollectiveOperand>& entries,
    const std::function<std::vector<ValueRef>(const std::vector<CollectiveOperand>&, size_t)>& send);

}  // namespace spmdrun
