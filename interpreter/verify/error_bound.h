// The bounds that the audit holds single instructions to.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/primitives/evaluation.h"

namespace spmdrun::verification {

struct BoundViolation {
  size_t result = 0;
  int rank = 0;
  int64_t element = 0;
  double got = 0;
  double exact = 0;
};

// The first element of `results` that no order of summation, and no accurate maths library, would give.
std::optional<BoundViolation> find_violation(const Graph& graph, const Instruction& instruction,
                                             const eval::Operands& operands,
                                             const std::vector<eval::PerRankTensor>& results);

}  // namespace spmdrun::verification
