#pragma once

#include <vector>

#include "ops/primitives/align.h"

namespace spmdrun {

// Refuses operands that are partial along `axis` unless the operation is linear in them.
void check_partials(const Builder& builder, const std::vector<Operand>& operands, Linearity linearity, int axis);

}  // namespace spmdrun
