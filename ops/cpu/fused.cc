#include <algorithm>
#include <vector>

#include "ops/cpu/kernels.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {

template <>
KernelFault run(const FusedKernel& kernel, Threads& /*threads*/) {
  using Node = FusedComputation::Node;
  const FusedComputation& computation = *kernel.computation;
  const int ndim = static_cast<int>(computation.shape.size());
  const int64_t length = computation.shape.back();
  const int64_t rows = computation.elements() / length;
  std::vector<std::vector<std::byte>> values(computation.nodes.size());
  std::vector<ElementwiseOperand> operands(computation.nodes.size());
  const auto map_into = [&](const Node& node, void* out, const int64_t* strides) {
    ElementwiseKernel map{node.formula, node.arithmetic, ndim};
    std::ranges::copy(computation.shape, map.shape);
    if (node.is_per_row) map.shape[ndim - 1] = 1;
    map.out = out;
    map.out_dtype = node.dtype;
    std::copy_n(strides, ndim, map.out_strides);
    return map;
  };
  const auto copy = [&](const Node& node, const ElementwiseOperand& from, void* out, const int64_t* strides) {
    ElementwiseKernel map = map_into(node, out, strides);
    map.formula = ElementwiseOp::kCopy;
    map.arithmetic = arithmetic_type(node.dtype);
    map.operands[0] = from;
    merge_dimensions(map);
    run(map);
  };
  for (size_t i = 0; i < computation.nodes.size(); ++i) {
    const Node& node = computation.nodes[i];
    ElementwiseOperand& own = operands[i];
    own.dtype = node.dtype;
    if (node.kind == Node::kNumber) {
      own.real = kernel.numbers[node.argument].real;
      own.integer = kernel.numbers[node.argument].integer;
      continue;
    }
    values[i].resize(rows * (node.is_per_row ? 1 : length) * byte_size(node.dtype));
    own.data = values[i].data();
    int64_t stride = 1;
    for (int d = ndim - (node.is_per_row ? 2 : 1); d >= 0; stride *= computation.shape[d--]) own.strides[d] = stride;
    if (node.kind == Node::kLoad) {
      ElementwiseOperand from{kernel.inputs[node.argument], computation.inputs[node.argument].dtype};
      std::ranges::copy(computation.inputs[node.argument].strides, from.strides);
      copy(node, from, values[i].data(), own.strides);
    } else if (node.kind == Node::kReduce) {
      const ElementwiseOperand& from = operands[node.operands[0]];
      run(ReduceKernel{node.op, {rows, length, 1}, from.data, from.dtype, values[i].data(), node.dtype});
    } else {
      ElementwiseKernel map = map_into(node, values[i].data(), own.strides);
      for (int k = 0; k < operand_count(node.formula); ++k) map.operands[k] = operands[node.operands[k]];
      merge_dimensions(map);
      run(map);
    }
    if (node.output >= 0) copy(node, own, kernel.outputs[node.output], computation.outputs[node.output].strides.data());
  }
  return {};
}

}  // namespace spmdrun::cpu
