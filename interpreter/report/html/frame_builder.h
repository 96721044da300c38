#pragma once

#include <vector>

#include "interpreter/compiler/traffic.h"
#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/report/html/page_model.h"
#include "interpreter/report/report.h"

namespace spmdrun::page {

// Chooses the ranks to draw, and as many stops as a page has room for, among them the report's cause.
// It has no values yet, and its cost does not grow with a loop's count.
PageModel build_frames(const CheckedProgram& program, const std::vector<TrafficRow>& traffic, const Report& report);

}  // namespace spmdrun::page
