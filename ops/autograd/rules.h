// The gradient of each primitive.
#pragma once

#include <string>
#include <vector>

#include "ops/autograd/forward_values.h"
#include "ops/ir/builder.h"

namespace spmdrun {

// What `gradient`, of the instruction's result, contributes to the operand at `position`.
ValueRef gradient_of_maths(ForwardValues& forward, const Instruction& instruction, size_t position,
                           const ValueRef& gradient);
ValueRef gradient_of_formula(ForwardValues& forward, const Instruction& instruction, size_t position,
                             const ValueRef& gradient);

// The true gradient across a change of placement, from `before` to `after`.
ValueRef gradient_of_placing(const Layout& before, const Layout& after, const ValueRef& gradient);

// One tensor of a communication step, on its way back.
struct Returning {
  Layout before;
  Layout after;
  std::string label;
  ValueRef gradient;  // of the result at first, and of the operand at last
};

// Takes a bucket's gradients back across `collective`.
void return_gradients(const op::Collective& collective, bool per_rank, std::vector<Returning>& bucket);

// Gives the present origin a reason, for the report.
void explain_backward_step(Builder& builder, std::string reason);

}  // namespace spmdrun
