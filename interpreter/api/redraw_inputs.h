// A fresh seed changes only the random inputs, so an output that depends on none of them could be typed in.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"

namespace spmdrun {

struct FixedOutputs {
  std::vector<int> inputs;     // whose redrawing would change such outputs
  std::vector<int> unchanged;  // the outputs that neither a seed nor that would change
};
// It reads only the inputs, the reference and the outputs in it.
FixedOutputs find_fixed_outputs(const CheckedProgram& program);

// Gives those inputs other values of the same kind. It drops the budget and the expected values, which were written for
// the old ones, so only the reference and `equals` judge the run.
void redraw_inputs(CheckedProgram& program, uint64_t seed);

}  // namespace spmdrun
