// The steps that each op takes on one rank.
#pragma once

#include <functional>
#include <vector>

#include "interpreter/compiler/planner.h"
#include "ops/primitives/rules.h"

namespace spmdrun {

void lower_as_one_kernel(Planner& planner, const Instruction& instruction,
                         const std::function<Kernel(const KernelSignature&)>& describe);

// An op is one kernel, which its primitive describes, unless it has an overload below.
template <class Primitive>
void lower(Planner& planner, const Instruction& instruction, const Primitive& op) {
  lower_as_one_kernel(planner, instruction,
                      [&](const KernelSignature& signature) { return kernel_for(op, signature); });
}

void lower(Planner& planner, const Instruction& instruction, const op::Input& input);
void lower(Planner& planner, const Instruction& instruction, const op::Literal& literal);
void lower(Planner& planner, const Instruction& instruction, const op::Elementwise& map);
void lower(Planner& planner, const Instruction& instruction, const op::Reduce& reduce);
void lower(Planner& planner, const Instruction& instruction, const op::DotGeneral& contract);
void lower(Planner& planner, const Instruction& instruction, const op::View& view);
void lower(Planner& planner, const Instruction& instruction, const op::Permute& permute);
void lower(Planner& planner, const Instruction& instruction, const op::DynamicSlice& slice);
void lower(Planner& planner, const Instruction& instruction, const op::Concat& concat);
void lower(Planner& planner, const Instruction& instruction, const op::Take& take);
void lower(Planner& planner, const Instruction& instruction, const op::ScatterAdd& scatter);
void lower(Planner& planner, const Instruction& instruction, const op::MaskToRank& mask);
void lower(Planner& planner, const Instruction& instruction, const op::Collective& collective);
void lower(Planner& planner, const Instruction& instruction, const op::For& loop);
void lower(Planner& planner, const Instruction& instruction, const op::Yield& yield);
inline void lower(Planner& /*planner*/, const Instruction& /*instruction*/, const op::Probe& /*probe*/) {}

}  // namespace spmdrun
