// The inputs on which the submissions to an exercise are run.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/frontend/sema/overrides.h"
#include "support/diagnostic.h"

namespace spmdrun {

struct Trial {
  uint64_t seed = 0;
  Redraw redraw;
};

struct Trials {
  std::vector<Trial> given;  // one for each seed
  // Each changes an output that the earlier ones left the same, so that no constant can pass for it.
  std::vector<Trial> added;
  std::vector<Diagnostic> diagnostics;
};

// The overrides must have an exercise. The result follows from them and the seeds, and has a warning if some output
// never changes. Throws a Refusal if the reference fails, or contradicts what the exercise expects.
Trials trials_of_exercise(const Overrides& overrides, const std::vector<uint64_t>& seeds);

}  // namespace spmdrun
