// The steps that each op takes on one rank.
#pragma once

#include "interpreter/compiler/planner.h"

namespace spmdrun {

void lower(Planner& planner, const Instruction& instruction);

// Adds the kernels of the planner's fusion group to the plan, and empties it.
void launch_fusion_group(Planner& planner);

// The ops that have files of their own.
void lower(Planner& planner, const Instruction& instruction, const op::Elementwise& map);
void lower(Planner& planner, const Instruction& instruction, const op::Reduce& reduce);
void lower(Planner& planner, const Instruction& instruction, const op::Attention& attention);
void lower(Planner& planner, const Instruction& instruction, const op::AttentionGrad& attention);
void lower(Planner& planner, const Instruction& instruction, const op::Collective& collective);
void lower(Planner& planner, const Instruction& instruction, const op::For& loop);
void lower(Planner& planner, const Instruction& instruction, const op::Yield& yield);
void lower(Planner& planner, const Instruction& instruction, const op::Item& item);
void lower(Planner& planner, const Instruction& instruction, const op::If& branch);
void lower(Planner& planner, const Instruction& instruction, const op::EndIf& end);
void lower(Planner& planner, const Instruction& instruction, const op::Assert& assertion);

}  // namespace spmdrun
