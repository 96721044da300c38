// All the single edits of a program, in the order in which a person would think of them.
#pragma once

#include <vector>

#include "interpreter/fix/edits/candidate.h"
#include "interpreter/fix/outline.h"
#include "interpreter/fix/timer.h"

namespace spmdrun::fix {

// Where the verifier saw the fault.
struct Suspects {
  Span cause;
  std::vector<Span> trail;
};

// Sorted by rank. No two give the same text.
std::vector<Candidate> list_candidates(const Outline& outline, const Suspects& suspects, Timer& timer);

}  // namespace spmdrun::fix
