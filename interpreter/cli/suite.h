// `spmdrun test`: which programs it runs under which options, and the running of them.
#pragma once

#include "interpreter/cli/invocation.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/report/suite.h"

namespace spmdrun {

struct PlannedTest {
  std::shared_ptr<const ProgramFile> file;
  syntax::ExpectedOutcome expected;
  Overrides overrides;
  std::string options;  // those of `overrides` that are swept, as on a command line
};

// A folder gives its .yaml and .yml files, at any depth and in order, except hidden ones and libraries of functions.
// Each program gets those meshes and params that it has the axes and the names for.
// Throws a Refusal if a path gives no program, or if a mesh or a param fits none.
std::vector<PlannedTest> plan_tests(const Invocation& invocation);

// Verifies up to `jobs` tests at once, or with `hardware` only predicts them. The caller's thread calls `finished` with
// each result, in the order of `tests`. A fix is searched for only until a program has had one mismatch that it did not
// expect.
std::vector<TestResult> run_tests(const std::vector<PlannedTest>& tests, const Options& options,
                                  const std::optional<Hardware>& hardware, int jobs,
                                  const std::function<void(const TestResult&)>& finished);

}  // namespace spmdrun
