// What each instruction means, in loops that share nothing with lowering or the kernels.
#pragma once

#include <vector>

#include "interpreter/verify/plain/values.h"

namespace spmdrun::plain {

// One rank's part in an instruction with one result.
struct Work {
  const Graph& graph;
  const Instruction& instruction;
  const Operands& operands;
  int rank;

  const Cells& cells(size_t operand) const { return *(*operands[operand])[rank]; }
  DType dtype(size_t operand) const { return graph.type(instruction.operands[operand]).dtype; }
  Shape shape(size_t operand) const { return graph.layout(instruction.operands[operand]).local_shape(rank); }
  const Type& result() const { return graph.type(instruction.results[0]); }
  Shape result_shape() const { return result().layout.local_shape(rank); }
  Span span() const { return graph.location(instruction).span; }
};

// The results of any instruction but a Probe or a loop's. An Input has the input as its operand. Floats are never
// rounded, and integers wrap. Throws a Refusal for an index out of range and for a division of integers by zero.
std::vector<PerRankTensor> compute(const Graph& graph, const Instruction& instruction, const Operands& operands);

// An operand of a Elementwise, converted to f64 or i64 and broadcast to the result's shape. An absent one reads as
// zero.
class ElementwiseOperand {
 public:
  ElementwiseOperand(const Work& work, size_t operand, bool as_real);
  ElementwiseOperand(const ElementwiseOperand&) = delete;
  ElementwiseOperand& operator=(const ElementwiseOperand&) = delete;

  Cell operator[](int64_t i) const { return data_[i * step_]; }

 private:
  Cells own_;
  const Cell* data_ = nullptr;
  int64_t step_ = 0;
};

// A float outcome of a formula as an element of an integer or bool type.
int64_t truncated(DType dtype, double value);

Cells compute_elementwise(const op::Elementwise& map, const Work& work);
Cells compute_contraction(const op::DotGeneral& contract, const Work& work);
std::vector<PerRankTensor> compute_collective(const Graph& graph, const Instruction& instruction,
                                              const Operands& operands);

}  // namespace spmdrun::plain
