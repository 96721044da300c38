// Checks that no file that the command writes replaces one that the user needs.
#pragma once

#include <string>

#include "interpreter/cli/invocation.h"

namespace spmdrun {

// Throws a Refusal unless each file that the invocation names can be written, and is neither a program nor another of
// those files.
void validate_destinations(const Invocation& invocation);

// Throws a Refusal if the file cannot be written, or holds anything but hardware.
void validate_hardware_destination(const std::string& path);

// Whether JSON may go to `path` when the command line could not be accepted. In `spmdrun --json program.json`, it must
// not.
bool may_overwrite_with_json(const std::string& path);

}  // namespace spmdrun
