// A fresh seed changes only the random inputs, so an output that depends on none of them could be typed in.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/frontend/sema/overrides.h"

namespace spmdrun {

// What an output is compared with, or kNoValue.
inline ValueId value_in_reference(const Output& output) {
  return output.reference != kNoValue ? output.reference : output.equals;
}

// For each output.
std::vector<bool> depend_on_random_inputs(const CheckedProgram& program);

// Gives other values to the inputs behind such outputs, and returns whether there are any. kPerturb scales each float
// by 0.5 to 1, or shuffles the integers if no float is involved. kResample first draws the entries with replacement. It
// drops the budget and the expected values, which were written for the old inputs.
bool redraw_inputs(CheckedProgram& program, const Redraw& redraw, uint64_t seed);

}  // namespace spmdrun
