// Estimates of the time and memory that verification takes, which decide how much of it is done.
#pragma once

#include "interpreter/frontend/sema/checked_program.h"

namespace spmdrun::verification {

// Whether one plain evaluation takes more than about ten milliseconds.
bool is_costly(const Graph& graph);

// False if the placement rules alone guarantee that the ranks agree with one device.
bool can_be_wrong(const CheckedProgram& program);

// How many pairs of noisy copies of each graph run side by side.
int noisy_pairs(const CheckedProgram& program);

}  // namespace spmdrun::verification
