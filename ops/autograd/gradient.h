// Reverse mode. The backward pass is more IR, made with the same primitives and checked by the same rules.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// The gradient of the scalar `loss` for each target, or nothing where the loss does not depend on it. Inside a
// per_rank block each rank starts from its own loss. Throws MustUnroll for a loop that the gradient crosses.
std::vector<std::optional<ValueRef>> differentiate(const ValueRef& loss, const std::vector<ValueRef>& targets);

// If the loss was computed from `target` although no gradient gets back to it, a step that stops the gradient.
Span gradient_stop(const ValueRef& loss, const ValueRef& target);

// Zeros, placed as the gradient of `target` would be if no rank had done different work with it.
ValueRef zero_gradient(const ValueRef& target);

// Called when a loop has been closed. Throws MustUnroll if a gradient taken inside it depends on earlier iterations.
void check_gradients_stay_inside(Builder& builder, int loop_begin);

// Whether each rank differentiates its own loss at the builder's present location, and so sees only pieces.
inline bool is_per_rank(const Builder& builder) { return builder.location().per_rank && !builder.is_reference; }

// Whether all ranks take the present gradient as one. Only then can it go back through a message: a sender that is at
// another step would not know to receive it.
inline bool crosses_messages(Builder& builder) { return builder.active().is_all() && !builder.predicate(); }

// The values to which the gradient of `value` is handed. `per_rank` honours `grad=none`.
std::vector<ValueId> gradient_sources(const Builder& builder, ValueId value, bool per_rank);

struct GradientPaths {
  std::vector<ValueId> values;  // on some path from a target to the loss, in the order of their making
  std::set<ValueId> stops;      // those of them that were received, and send no gradient back
};
// Throws MustUnroll if a path crosses a loop, and leaves a note for check_gradients_stay_inside() if one may.
GradientPaths paths_between(Builder& builder, const std::vector<ValueId>& targets, ValueId loss);

}  // namespace spmdrun
