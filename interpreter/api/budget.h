#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/report/report.h"

namespace spmdrun {

// An error for each bound that the report's communication, or a rank's planned memory, is over.
std::vector<Diagnostic> budget_excesses(const Budget& budget, const Report& report,
                                        const std::vector<int64_t>& planned_bytes);

}  // namespace spmdrun
