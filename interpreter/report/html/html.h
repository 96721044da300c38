#pragma once

#include <string>

#include "interpreter/report/report.h"

namespace spmdrun::page {

// One file that needs nothing else, for a report of any verdict.
std::string report_html(const Report& report);

}  // namespace spmdrun::page
