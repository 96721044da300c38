#pragma once

#include <vector>

#include "interpreter/compiler/traffic.h"
#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/report/html/page_model.h"

namespace spmdrun::page {

// The inputs, steps, collectives and backward steps, in the order of their instructions. A claim or a per_rank gradient
// has a scene only if it stands at `cause`.
std::vector<FrameTemplate> find_frame_templates(const CheckedProgram& program, const Sources& sources,
                                                const std::vector<TrafficRow>& traffic, Span cause);

}  // namespace spmdrun::page
