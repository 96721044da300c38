// Zeros are equal however they are reduced, so a comparison of them says nothing about per_rank code.
#pragma once

#include <optional>
#include <vector>

#include "interpreter/verify/one_device.h"

namespace spmdrun::verification {

struct EmptyComparisons {
  std::vector<Fault> gradients;
  std::vector<Blame> outputs;  // for each output: why it says nothing, or null
};

// `got` has the run's outputs.
EmptyComparisons find_empty_comparisons(const CheckedProgram& program, const Agreement& agreement,
                                        const std::vector<Side>& got);

}  // namespace spmdrun::verification
