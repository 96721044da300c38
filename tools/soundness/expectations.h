// Decides from unverified runs what a finished draft compares.
#pragma once

#include "tools/soundness/draft.h"

namespace spmdrun::soundness {

// Gives some results a true `data` or `equals`. With per_rank code, it also drops those that are zero but for rounding,
// since they say nothing. A draft that does not run is left as it is, for the trial to report.
void choose_expectations(Draft& draft);

}  // namespace spmdrun::soundness
