// The steps that each op takes on one rank.
#pragma once

#include "interpreter/compiler/planner.h"

namespace spmdrun {

void lower(Planner& planner, const Instruction& instruction);

// The ops that have files of their own.
void lower(Planner& planner, const Instruction& instruction, const op::Collective& collective);
void lower(Planner& planner, const Instruction& instruction, const op::For& loop);
void lower(Planner& planner, const Instruction& instruction, const op::Yield& yield);

}  // namespace spmdrun
