// Excerpts of tensors, of a bounded size.
#pragma once

#include <string>
#include <vector>

#include "interpreter/report/plain_text.h"
#include "interpreter/report/report.h"

namespace spmdrun {

double element(const HostTensor& tensor, int64_t i);

// Long dimensions keep their two ends.
Panel panel_of(const std::string& title, const HostTensor& tensor);
// One for each rank. Of many ranks, neighbours that hold the same bits share one, and only the first are there.
std::vector<Panel> panels_of(const Pieces& pieces);
// As many to a row as fit. A panel that does not fit by itself keeps its first and last columns.
std::string side_by_side(std::vector<Panel> panels, const TextStyle& style);

}  // namespace spmdrun
