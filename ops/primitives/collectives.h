#pragma once

#include <string>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// One tensor of a bucket, and where it is to end up.
struct CollectiveOperand {
  ValueRef value;
  Layout target;
  std::string label;
};

// Emits one bucket. The caller has checked that `collective` takes each value to its target.
std::vector<ValueRef> communicate(op::Collective collective, const std::vector<CollectiveOperand>& entries);

// One tensor of a bucket, in the backward pass.
struct BackwardOperand {
  Layout before;
  Layout after;
  std::string label;
  ValueRef gradient;  // of the result at first, and of the operand at last
};

// Takes a bucket's gradients back across `collective`.
void collective_vjp(const op::Collective& collective, bool per_rank, std::vector<BackwardOperand>& bucket);

// Gives the builder's present location a reason, for the report.
void explain_backward_step(Builder& builder, std::string reason);

}  // namespace spmdrun
