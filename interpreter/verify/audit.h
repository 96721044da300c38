// Did the machine run it right? Replays the run and checks each instruction's results against the run's own operands.
// Errors therefore never accumulate, so near-ties, stalled updates and chaos raise no alarm.
#pragma once

#include <vector>

#include "interpreter/verify/context.h"
#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {

constexpr const char* kAuditing = "checking each step of the run";

// The first fault of each kind that reaches an output.
struct OutputFaults {
  FaultPtr miscomputed;    // a result outside its error bound, or a replay that differs from the run
  FaultPtr overflowed;     // not finite, where the same operands give a finite result in f64
  FaultPtr made_infinite;  // an infinity at a pole, such as 1 / 0
  FaultPtr made_nan;
  FaultPtr changed_integer;      // a whole number in a float, which rounding changed enough to change a later step
  FaultPtr made_coarse_integer;  // a real number rounded to a whole one, and off by more than 1
  FaultPtr saturated;            // too large for a type that has no infinity
};

struct Audit {
  std::vector<OutputFaults> outputs;
  FaultPtr first_miscomputed;  // whether or not it reaches an output
  OverflowTests overflow_tests;
  std::vector<bool> conditions;  // the outcomes of those that tensors decide, in order
};

Audit audit(Context& context);

// Whether a device computes the instruction's results. Views, numbers and elided values involve none.
bool is_on_device(const eval::Evaluator& evaluator, const Instruction& instruction);

}  // namespace spmdrun::verification
