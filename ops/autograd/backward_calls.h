// In per_rank, the backward pass of a collective is a call that each rank makes or leaves out by itself. These refuse
// one that only some ranks of a group would make, although they all take the gradient at one step.
#pragma once

#include <vector>

#include "ops/autograd/gradient_sum.h"

namespace spmdrun {

// A rank makes the call only if its own loss uses one of the results, whose gradients these are.
void require_whole_groups(const Builder& builder, const op::Collective& collective,
                          const std::vector<const GradientSum*>& results);
// On a rank that gives a detached tensor, the result needs no gradient either.
void require_not_detached_by_rank(const Builder& builder, const op::Collective& collective, ValueId operand);

}  // namespace spmdrun
