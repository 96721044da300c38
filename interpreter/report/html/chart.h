#pragma once

#include "interpreter/report/html/excerpts.h"
#include "interpreter/report/json_writer.h"
#include "interpreter/report/report.h"

namespace spmdrun::page {

// Writes the measured and the simulated timeline into the page's data, as `Chart`s of web/data.js.
void add_charts(const Report& report, Excerpts& excerpts, Json& data);

}  // namespace spmdrun::page
