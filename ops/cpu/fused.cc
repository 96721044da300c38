#include <array>
#include <span>

#include "ops/cpu/kernels.h"
#include "ops/cpu/tile_program.h"

namespace spmdrun::cpu {

template <>
KernelFault run(const FusedKernel& kernel, Threads& threads) {
  const FusedComputation& computation = *kernel.computation;
  const std::span<const int64_t> shape = computation.shape;
  std::array<Layout, kMaxKernelInputs> inputs;
  std::array<Layout, kMaxKernelOutputs> outputs;
  for (const FusedComputation::Node& node : computation.nodes) {
    const auto layout = [&](const void* data, const FusedComputation::Tensor& tensor) {
      return layout_of(data, tensor.dtype, shape.first(shape.size() - (node.is_per_row ? 1 : 0)),
                       tensor.strides.data());
    };
    if (node.kind == FusedComputation::Node::kLoad) {
      inputs[node.argument] = layout(kernel.inputs[node.argument], computation.inputs[node.argument]);
    }
    if (node.output >= 0) outputs[node.output] = layout(kernel.outputs[node.output], computation.outputs[node.output]);
  }
  return interpret({computation.elements(), computation.reduces_rows ? shape.back() : 0, computation.nodes,
                    std::span(inputs).first(computation.inputs.size()),
                    std::span(outputs).first(computation.outputs.size()), kernel.numbers.data()},
                   threads);
}

}  // namespace spmdrun::cpu
