#pragma once

#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/runtime/times.h"

namespace spmdrun {

// One for each step of the rank's plan.
std::vector<LoggedStep> logged_steps(const RankPlan& plan, const Mesh& mesh, int rank);

}  // namespace spmdrun
