// What a mismatch says once it has a proven fix.
#pragma once

#include <string>

#include "interpreter/fix/search.h"
#include "interpreter/verify/findings.h"

namespace spmdrun::fix {

// Moves the first error to the edit. `smaller_params` is empty unless the fix was proven with those.
void state_fix(const Subject& subject, const ProvenFix& fix, const std::string& smaller_params, Findings& findings);

}  // namespace spmdrun::fix
