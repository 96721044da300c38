// Tells the values that relate to nothing by mistake from those that a right program has too.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/verify/cause/recording.h"

namespace spmdrun::cause {

// What a recorded value means to the walk back from a wrong one.
enum class State : uint8_t {
  kRelated,  // the walk ends here
  kOpen,     // nothing is known, so the walk goes through it
  kLost,
};

// One entry for each recorded value.
struct Classification {
  std::vector<State> states;
  std::vector<bool> was_related;  // the same step gave a related value in an earlier iteration or call
};
Classification classify(const Recording& recording);

}  // namespace spmdrun::cause
