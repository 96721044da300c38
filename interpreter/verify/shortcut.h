// Spares a large run the audit and the f64 evaluation of its ranks, where the placement rules prove the program right.
#pragma once

#include <optional>
#include <vector>

#include "interpreter/verify/findings.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

// A comparison for each of the run's outputs, if the shortcut applies and all are tightly what they should be.
std::optional<std::vector<Comparison>> try_shortcut(Subject& subject, const std::vector<Side>& got);

}  // namespace spmdrun::verification
