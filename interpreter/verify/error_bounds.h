// Whether one instruction's results are what a sound machine can make of its operands.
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

// The first element of `results` that no order of summation, and no decent maths library, would give.
std::optional<BoundViolation> find_violation(const Graph& graph, const Instruction& instruction,
                                             const plain::Operands& operands,
                                             const std::vector<plain::PerRankTensor>& results);

}  // namespace spmdrun::verification
