// `spmdrun fix`: what it prints, and the replacing of the program's file.
#pragma once

#include <string>

#include "interpreter/cli/invocation.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun {

// Throws a Refusal unless --write may replace the program. One that does not exist is left to the reading of it.
void require_replaceable(const std::string& path);
// Throws a Refusal, and changes nothing, if the file is no longer `fixed.original`.
void replace_program(const std::string& path, const FixedProgram& fixed);

// It names the file from the working directory, with links followed, as `patch -p1` and `git apply` need.
std::string patch_of(const std::string& path, const FixedProgram& fixed);
// For a terminal, which must get none of the program's control characters.
std::string patch_on_terminal(std::string_view patch, const TextStyle& style);

// The errors that the patch fixes.
std::string mended_errors_text(const FixedProgram& fixed, const TextStyle& style);
// The errors that are left, what was done, and the verdict of the result.
std::string fix_outcome_text(const Invocation& invocation, const FixedProgram& fixed, const TextStyle& style);

// For the other commands: a line that tells of `spmdrun fix`, or "" if it would have nothing to apply.
std::string fix_command_hint(const Invocation& invocation, const Report& report, const TextStyle& style);

}  // namespace spmdrun
