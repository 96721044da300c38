// Buffers are assigned as if every branch ran. Skipping one then only leaves some memory unused.
#include <vector>

#include "interpreter/compiler/lower_ops.h"

namespace spmdrun {
namespace {

Number read_to_host(Planner& planner, ValueId value) {
  if (planner.graph().type(value).is_number) return planner.number(value);
  const Place in = planner.tensor(value).place;
  const Number number = planner.new_number();
  planner.add(step::Read{in, number.slot}, std::span(&in, 1));
  return number;
}

const PerRank<Scalar>* zero_literal(DType dtype) {
  static const PerRank<Scalar> kReal(Scalar::real(0));
  static const PerRank<Scalar> kInteger(Scalar::integer(0));
  static const PerRank<Scalar> kFalse(Scalar::truth(false));
  if (dtype == DType::kBool) return &kFalse;
  return is_float(dtype) ? &kReal : &kInteger;
}

}  // namespace

void lower(Planner& planner, const Instruction& instruction, const op::Item& /*item*/) {
  planner.bind(instruction.results[0], read_to_host(planner, instruction.operands[0]));
}

void lower(Planner& planner, const Instruction& instruction, const op::Assert& /*assertion*/) {
  if (planner.holds(instruction.operands[0])) planner.add(step::Assert{read_to_host(planner, instruction.operands[0])});
}

void lower(Planner& planner, const Instruction& instruction, const op::If& branch) {
  // A probe in the body would otherwise put a wait there for an exchange from outside.
  if (!planner.analysis().probed.empty()) planner.wait_for_all();
  planner.begin_branch(branch, planner.number(instruction.operands[0]));
}

void lower(Planner& planner, const Instruction& instruction, const op::EndIf& /*end*/) {
  launch_fusion_group(planner);
  std::vector<ValueId> held;
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    const ValueId result = instruction.results[i];
    if (!planner.holds(result)) continue;
    held.push_back(result);
    if (planner.graph().type(result).is_number) {
      const Number copy = planner.new_number();
      planner.add(step::Calculate{ElementwiseOp::kCopy, {planner.number(instruction.operands[i])}, copy.slot});
      planner.bind(result, copy);
    } else {
      planner.bind(result, planner.moved(planner.tensor(instruction.operands[i])));
    }
  }
  planner.end_branch(instruction.region, [&] {
    for (const ValueId result : held) {
      const Type& type = planner.graph().type(result);
      if (type.is_number) {
        planner.add(
            step::Calculate{ElementwiseOp::kCopy, {Number{zero_literal(type.dtype)}}, planner.number(result).slot});
      } else {
        planner.fill_with_zeros(planner.tensor(result));
      }
    }
  });
}

}  // namespace spmdrun
