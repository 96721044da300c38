#pragma once

#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/report/html/page_model.h"
#include "interpreter/report/report.h"

namespace spmdrun::page {

// The inputs, steps, collectives and backward steps, in the order of their instructions. A claim or a per_rank gradient
// has a template only if it is the report's cause.
std::vector<FrameTemplate> find_frame_templates(const CheckedProgram& program, const Report& report);

// Chooses the ranks to draw, and as many frames as a page has room for, among them the report's cause.
// It has no values yet, and its cost does not grow with a loop's count.
PageModel build_frames(const CheckedProgram& program, const Report& report);

}  // namespace spmdrun::page
