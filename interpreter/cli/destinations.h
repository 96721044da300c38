// Keeps reports from landing on what the user would miss.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "interpreter/cli/invocation.h"

namespace spmdrun {

// Throws a Refusal unless each file that the invocation names can be written, and is neither a program nor another of
// those files.
void validate_destinations(const Invocation& invocation);

// Whether JSON may go to `path` when the command line could not be accepted. In `spmdrun --json program.json`, it must
// not.
bool may_take_stray_report(const std::string& path);

}  // namespace spmdrun
