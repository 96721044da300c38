#pragma once

#include <string>
#include <string_view>

#include "interpreter/report/report.h"

namespace spmdrun::page {

// One file that needs nothing else, for a report of any verdict.
std::string report_html(const Report& report);

// What web/bundle makes: the page, with a marker in place of its data.
std::string_view page_template();

}  // namespace spmdrun::page
