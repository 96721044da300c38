// Short programs over one set of inputs.
#pragma once

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {

// Steps are separated by ";". Those after a "|" stand in a per_rank block. The output is `y`.
std::string sample(const std::string& steps, const std::string& mesh = "{a: 2, b: 2}");

// Adds an `expect` for the placement of `y`, which a partial output needs.
std::string expecting(const std::string& program, const std::string& placement);

// The first output's placement, or the first error's code.
std::string outcome_of(const Report& report);
// The communication rows, a gradient's with a "'".
std::string collectives_of(const Report& report);

}  // namespace spmdrun::testing
