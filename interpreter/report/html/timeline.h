#pragma once

#include <vector>

#include "interpreter/report/html/page_model.h"
#include "interpreter/runtime/times.h"

namespace spmdrun::page {

// Gives a story both its timelines. `logs` has one for each rank, with all instructions.
void add_timelines(PageModel& model, const Graph& graph, const std::vector<RankLog>& logs);

}  // namespace spmdrun::page
