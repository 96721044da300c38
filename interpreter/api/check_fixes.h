// Checks the fixes of a refused program, by compiling it with each of them.
#pragma once

#include <functional>
#include <string>

#include "interpreter/api/stages.h"

namespace spmdrun {

// Compiles another text in the program's place, and checks no fix.
using CompileText = std::function<Compiled(std::string text)>;

// A fix that passes gets FixCheck::kCompiles. One that fails is dropped, and its help is then worded as a hint. The
// first fix is always tried, and the others until `seconds` have passed. The rest keep FixCheck::kNone.
void check_fixes(Compiled& compiled, const CompileText& compile, double seconds = 0.5);

}  // namespace spmdrun
