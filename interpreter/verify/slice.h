// Program slicing. An evaluation holds every output until it ends, and the gradient of every weight until the update.
// So a program with large outputs is checked some outputs at a time, with only the steps that those depend on.
#pragma once

#include <cstddef>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"

namespace spmdrun::verification {

struct OutputRange {
  size_t first = 0;
  size_t count = 0;
};

// Consecutive ranges of all the outputs, each of about `slice_bytes` in f64. There are none unless that saves memory.
std::vector<OutputRange> plan_slices(const CheckedProgram& program, double slice_bytes);

// The program with just those outputs. It has the same instructions and values, and what it does not need is elided.
// Every slice has all the loops, branches and claims, and all the gradients if any is compared with one device's.
CheckedProgram slice_of(const CheckedProgram& program, OutputRange range);

}  // namespace spmdrun::verification
