#include <stdexcept>

#include "ops/autograd/rules.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

// One operand's share of one instruction's gradient, for each form.
struct Rule {
  ForwardValues& forward;
  const Instruction& instruction;
  size_t position;
  const ValueRef& gradient;

  const Graph& graph() const { return gradient.builder().graph; }
  ValueId operand() const { return instruction.operands[position]; }
  std::vector<Dim> operand_dims() const { return forward.dims(operand()); }
  ValueRef other_operand() const { return forward.value(instruction.operands[1 - position]); }

  ValueRef operator()(const op::Elementwise& /*map*/) const {
    const ValueRef spread = gradient_of_formula(forward, instruction, position, gradient);
    return convert_to(sum_to(spread, operand_dims()), graph().type(operand()).dtype);
  }

  ValueRef operator()(const op::Reduce& reduction) const {
    if (reduction.op == ReduceOp::kSum) return expand(gradient, operand_dims());
    // Entries that tie for the extreme share its gradient.
    const ValueRef is_extreme = equal(forward.value(operand()), forward.value(instruction.results[0]));
    const ValueRef ties = sum_to(convert_to(is_extreme, DType::kI64), gradient.layout().dims);
    return where(is_extreme, gradient / ties, 0);
  }

  ValueRef operator()(const op::DotGeneral& letters) const {
    if (position == 0) return contract(gradient, other_operand(), {letters.out, letters.b, letters.a});
    return contract(other_operand(), gradient, {letters.a, letters.out, letters.b});
  }

  ValueRef operator()(const op::View& seen_as) const {
    if (seen_as.purpose == op::View::kReshape) return view(gradient, operand_dims());
    if (forward.per_rank()) return gradient;
    return gradient_of_placing(graph().layout(operand()), graph().layout(instruction.results[0]), gradient);
  }

  ValueRef operator()(const op::Permute& permutation) const {
    std::vector<int> inverse(permutation.order.size());
    for (size_t d = 0; d < inverse.size(); ++d) inverse[permutation.order[d]] = static_cast<int>(d);
    return permute(gradient, inverse);
  }

  ValueRef operator()(const op::DynamicSlice& part) const {
    return window(gradient, {part.dim}, -other_operand(), operand_dims()[part.dim]);
  }

  ValueRef operator()(const op::Concat& joined) const {
    const Extent start = forward.concat_offset(instruction, position);
    return window(gradient, {joined.dim}, number(gradient.builder(), start), operand_dims()[joined.dim]);
  }

  ValueRef operator()(const op::Take& indexing) const {
    return put(gradient, other_operand(), indexing, operand_dims()[indexing.dim]);
  }
  ValueRef operator()(const op::ScatterAdd& indexing) const { return take(gradient, other_operand(), indexing); }
  ValueRef operator()(const op::Scan& sums) const { return scan(gradient, sums.dim, !sums.reverse); }

  ValueRef operator()(const op::MaskToRank& keep) const {
    const bool is_same_everywhere = gradient.placement(keep.axis).kind == Placement::kReplicated;
    return is_same_everywhere ? gradient : only_on(gradient, keep.axis, keep.index);
  }

  template <class Other>
  ValueRef operator()(const Other& /*op*/) const {
    throw std::logic_error("a gradient reached an instruction that has none");
  }
};

}  // namespace

ValueRef gradient_of_maths(ForwardValues& forward, const Instruction& instruction, size_t position,
                           const ValueRef& gradient) {
  return std::visit(Rule{forward, instruction, position, gradient}, instruction.op);
}

// A replicated value's gradient is shared out among the ranks as a partial, and each term of a partial has the whole
// gradient. In between, every piece has its own.
ValueRef gradient_of_placing(const Layout& before, const Layout& after, const ValueRef& gradient) {
  ValueRef pieces = gradient;
  Layout layout = before;
  for (int axis = 0; axis < static_cast<int>(before.placements.size()); ++axis) {
    const Placement from = before.placements[axis];
    const Placement to = after.placements[axis];
    if (from == to) {
      if (from.kind != Placement::kSharded) layout.placements[axis] = gradient.placement(axis);
      continue;
    }
    const bool counts_once = to.kind == Placement::kReplicated && gradient.placement(axis) == to;
    if (to.kind == Placement::kOn || counts_once) {
      pieces = keep_one(as_pieces(pieces), axis, Placement::varying(), before.as_pieces().dims);
    }
    if (from.kind == Placement::kReplicated) layout.placements[axis] = Placement::partial();
    if (from.kind == Placement::kPartial) layout.placements[axis] = Placement::replicated();
  }
  return place(pieces, std::move(layout));
}

}  // namespace spmdrun
