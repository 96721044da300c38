#pragma once

#include <vector>

#include "interpreter/frontend/sema/outputs.h"

namespace spmdrun {

// No rank holds a partial value, so comparing its sum would hide a forgotten all_reduce. Refuses those names whose
// `expect` does not ask for one. It is one error, so that its fix mends them all.
void refuse_partial_outputs(const std::vector<Compared>& names, const syntax::StepsEnd& end, Elaborator& ranks);

}  // namespace spmdrun
