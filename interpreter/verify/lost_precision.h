// Finds the step at which rounding takes a value more than 10% from its exact one for good.
#pragma once

#include <vector>

#include "interpreter/verify/blame.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

// For each output, such a step, in a fault without a code, a message or help. Null where imitations of the run's
// rounding stay closer.
std::vector<Blame> find_lost_precision(Subject& subject);

}  // namespace spmdrun::verification
