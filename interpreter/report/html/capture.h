#pragma once

#include <string>
#include <vector>

#include "interpreter/report/html/page_model.h"
#include "interpreter/verify/verify.h"

namespace spmdrun::page {

struct CaptureOptions {
  bool compares = true;              // with one device
  std::vector<std::string> follows;  // the scalars that get curves; if none, the first few that a repeat binds
};

// Fills in the pictures, checks and curves of `model` from a replay. It holds one value at a time.
void capture(PageModel& model, const FinishedRun& run, const CaptureOptions& options);

}  // namespace spmdrun::page
