// Graphs written by hand, so that lowering and the executor are tested without the checker.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <vector>

#include "interpreter/runtime/run.h"
#include "ops/ir/graph.h"

namespace spmdrun {

Mesh mesh_of(std::initializer_list<int> sizes);

class Sketch {
 public:
  explicit Sketch(const Mesh& mesh);

  const Mesh& mesh() const { return graph.mesh; }
  Layout whole(const Shape& shape) const { return Layout::replicated(mesh(), shape); }
  Layout placed(Layout layout, int axis, Placement placement) const;
  // The same on every axis.
  Layout all(const Shape& shape, Placement placement) const;
  // On one rank.
  Layout on(const Shape& shape, int rank) const;

  // Its elements are small whole numbers, so that sums are exact in every type. They differ with the place in the
  // whole, and between the terms of a partial.
  ValueId input(DType dtype, const Layout& layout);
  ValueId number(const PerRank<Scalar>& value);
  ValueId integer(int64_t value) { return number(Scalar::integer(value)); }
  ValueId add(Op op, std::vector<ValueId> operands, DType dtype, const Layout& layout);
  // The result has the first operand's type.
  ValueId map(ElementwiseOp formula, std::vector<ValueId> operands);
  ValueId permute(ValueId operand, const std::vector<int>& order);
  std::vector<ValueId> bucket(op::Collective collective, const std::vector<ValueId>& operands,
                              const std::vector<Layout>& layouts);
  ValueId exchange(CollectiveKind kind, ValueId operand, const Layout& layout);
  void probe(ValueId value);

  // The body gets the index and the carried values, and gives the next values. Returns the final ones.
  using Body = std::function<std::vector<ValueId>(ValueId index, const std::vector<ValueId>& carried)>;
  std::vector<ValueId> loop(int64_t count, const std::vector<ValueId>& starts, const Body& body);

  HostTensor input_piece(int input, int rank) const;
  // The graph as it is now, with its collectives scheduled, and verified.
  const Graph& scheduled() const;
  Job job(std::vector<ValueId> outputs) const;

  // Each instruction has a span of its own, which begins at its index.
  mutable Graph graph;

 private:
  std::vector<ValueId> append(Op op, std::vector<ValueId> operands, const std::vector<Type>& types);

  std::vector<ValueId> inputs_;
};

std::vector<double> elements_of(const HostTensor& tensor);

// Runs the sketch, and checks that the outputs are the plain evaluator's, that the exchanges keep to the transport's
// contract, and that the bytes posted and allocated are those predicted.
void check_run(const Sketch& sketch, const std::vector<ValueId>& outputs, Backend& backend);

}  // namespace spmdrun
