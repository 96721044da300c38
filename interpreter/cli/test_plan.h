// Which programs `spmdrun test` runs, and under which options.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "interpreter/cli/invocation.h"
#include "interpreter/frontend/syntax/parse.h"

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

}  // namespace spmdrun
