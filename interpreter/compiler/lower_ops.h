// The steps that each form takes on one rank.
#pragma once

#include <vector>

#include "interpreter/compiler/planner.h"

namespace spmdrun {

void lower(Planner& planner, const Instruction& instruction, const op::Input& input);
void lower(Planner& planner, const Instruction& instruction, const op::Literal& literal);
void lower(Planner& planner, const Instruction& instruction, const op::Elementwise& map);
void lower(Planner& planner, const Instruction& instruction, const op::Iota& iota);
void lower(Planner& planner, const Instruction& instruction, const op::Reduce& reduce);
void lower(Planner& planner, const Instruction& instruction, const op::DotGeneral& contract);
void lower(Planner& planner, const Instruction& instruction, const op::View& view);
void lower(Planner& planner, const Instruction& instruction, const op::Permute& permute);
void lower(Planner& planner, const Instruction& instruction, const op::DynamicSlice& window);
void lower(Planner& planner, const Instruction& instruction, const op::Concat& concat);
void lower(Planner& planner, const Instruction& instruction, const op::Take& take);
void lower(Planner& planner, const Instruction& instruction, const op::ScatterAdd& put);
void lower(Planner& planner, const Instruction& instruction, const op::Scan& scan);
void lower(Planner& planner, const Instruction& instruction, const op::TopK& top);
void lower(Planner& planner, const Instruction& instruction, const op::MaskToRank& keep);
void lower(Planner& planner, const Instruction& instruction, const op::Collective& collective);
void lower(Planner& planner, const Instruction& instruction, const op::For& loop);
void lower(Planner& planner, const Instruction& instruction, const op::Yield& yield);
inline void lower(Planner& /*planner*/, const Instruction& /*instruction*/, const op::Probe& /*probe*/) {}

}  // namespace spmdrun
