#pragma once

#include <functional>
#include <vector>

#include "interpreter/cli/test_plan.h"
#include "interpreter/report/suite.h"

namespace spmdrun {

// Runs up to `jobs` tests at once. The caller's thread calls `finished` with each result, in the order of `tests`.
std::vector<TestResult> run_tests(const std::vector<PlannedTest>& tests, const RunOptions& options, int jobs,
                                  const std::function<void(const TestResult&)>& finished);

}  // namespace spmdrun
