#include <array>
#include <functional>
#include <numeric>
#include <span>

#include "ops/cpu/copy.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/tile_program.h"

namespace spmdrun::cpu {

// It runs as a fused kernel of one formula, so the two cannot differ in any bit.
template <>
KernelFault run(const ElementwiseKernel& kernel, Threads& threads) {
  if (copy_bytes(kernel, threads)) return {};
  using Node = FusedComputation::Node;
  const std::span<const int64_t> shape(kernel.shape, kernel.ndim);
  const int operands = operand_count(kernel.formula);
  std::array<Node, 4> nodes;
  std::array<Layout, 3> inputs;
  std::array<FusedKernel::Number, 3> numbers;
  int input_count = 0;
  for (int k = 0; k < operands; ++k) {
    const ElementwiseOperand& operand = kernel.operands[k];
    if (operand.data == nullptr) {
      nodes[k] = {.kind = Node::kNumber, .is_per_row = true, .argument = k};
      numbers[k] = {operand.real, operand.integer};
    } else {
      nodes[k] = {.kind = Node::kLoad, .dtype = operand.dtype, .argument = input_count};
      inputs[input_count++] = layout_of(operand.data, operand.dtype, shape, operand.strides);
    }
  }
  nodes[operands] = {.kind = Node::kElementwise,
                     .dtype = kernel.out_dtype,
                     .formula = kernel.formula,
                     .arithmetic = kernel.arithmetic,
                     .operands = {0, 1, 2},
                     .output = 0};
  const Layout output = layout_of(kernel.out, kernel.out_dtype, shape, kernel.out_strides);
  const int64_t elements = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
  if (elements == 0) return {};
  return interpret({elements,
                    0,
                    std::span(nodes).first(operands + 1),
                    std::span(inputs).first(input_count),
                    {&output, 1},
                    numbers.data()},
                   threads);
}

}  // namespace spmdrun::cpu
