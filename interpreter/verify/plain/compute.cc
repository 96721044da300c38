#include "interpreter/verify/plain/compute.h"

#include "ops/primitives/rules.h"
#include "support/diagnostic.h"

namespace spmdrun::plain {
namespace {

std::vector<PerRankTensor> evaluate_all(const op::Input& /*input*/, const Work& work) {
  return spmdrun::evaluate_all(op::View(), work);
}

std::vector<PerRankTensor> evaluate_all(const op::Literal& literal, const Work& work) {
  const Mesh& mesh = work.graph.mesh;
  const DType dtype = work.result().dtype;
  PerRankTensor result(mesh.ranks());
  const std::span<const Scalar> entries = literal.value.entries();
  std::vector<Piece> pieces(entries.size());
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const Scalar& number = literal.value.at(rank);
    Piece& piece = pieces[&number - entries.data()];
    if (!piece)
      piece = share({is_float(dtype) ? Cell{.real = number.as_real()} : Cell{.integer = number.as_integer()}});
    result[rank] = piece;
  }
  return only(std::move(result));
}

using spmdrun::evaluate_all;

}  // namespace

std::vector<PerRankTensor> compute(const Graph& graph, const Instruction& instruction, const Operands& operands) {
  const Work all{graph, instruction, operands, 0};
  const auto by_its_rule = [&]<class Primitive>(const Primitive& op) -> std::vector<PerRankTensor> {
    if constexpr (requires { evaluate_all(op, all); }) {
      return evaluate_all(op, all);
    } else if constexpr (Primitive::kTraits.kind == OpTraits::kControl) {
      fail(ErrorCode::kInternalError, all.span(), "an instruction that computes nothing was evaluated");
    } else {
      return only(on_each_rank(graph.mesh, all.result(), operands, [&](int rank) {
        return evaluate_piece(op, {graph, instruction, operands, rank});
      }));
    }
  };
  return std::visit(by_its_rule, instruction.op);
}

}  // namespace spmdrun::plain
