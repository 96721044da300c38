#pragma once

#include <memory>

#include "ops/ir/kernels.h"

namespace spmdrun {

// out = formula(in * number 0) + number 1, over `count` elements of f32.
inline FusedKernel fused_chain(int64_t count, const void* in, void* out, ElementwiseOp formula = ElementwiseOp::kNeg) {
  using Node = FusedComputation::Node;
  const FusedComputation::Tensor vector{DType::kF32, {1}};
  const FusedComputation computation{
      .shape = {count},
      .inputs = {vector},
      .outputs = {vector},
      .nodes = {{.kind = Node::kLoad, .argument = 0},
                {.kind = Node::kNumber, .is_per_row = true, .argument = 0},
                {.kind = Node::kElementwise, .formula = ElementwiseOp::kMul, .operands = {0, 1, -1}},
                {.kind = Node::kElementwise, .formula = formula, .operands = {2, -1, -1}},
                {.kind = Node::kNumber, .is_per_row = true, .argument = 1},
                {.kind = Node::kElementwise, .formula = ElementwiseOp::kAdd, .operands = {3, 4, -1}, .output = 0}}};
  return {{{in}, {out}}, std::make_shared<const FusedComputation>(computation), {{{.real = 0.5}, {.real = 1}}}};
}

}  // namespace spmdrun
