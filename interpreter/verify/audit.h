// Did the machine run it right? Checks each step of a replay against the run's own operands, so that near-ties, stalled
// updates and chaos do not matter.
#pragma once

#include <vector>

#include "interpreter/verify/blame.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

// The first steps that did these things to an output.
struct History {
  Blame miscomputed;
  Blame overflowed;
  Blame made_infinite;
  Blame made_nan;
  Blame changed_integer;
  Blame made_coarse_integer;
};

struct Audit {
  std::vector<History> outputs;
  Blame first_miscomputed;  // whether or not it reaches an output
  OverflowTests overflow_tests;
};

Audit audit(Subject& subject);

}  // namespace spmdrun::verification
