// Walks back from a wrong value to the step at which its relation to one device was lost for good.
// docs/verification-internals.md describes the rules.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/verify/cause/recording.h"
#include "support/diagnostic.h"

namespace spmdrun::cause {

struct Trail {
  enum Kind : uint8_t {
    kLost,       // the cause relates to nothing, although what it was made from does
    kScaled,     // it is off by a group's size
    kMisplaced,  // its elements are right, but are not reduced or arranged as a later step, claim or output needs
  };
  Kind kind = kLost;
  bool was_related = false;  // the cause's step gave a related value in an earlier iteration or call
  std::deque<int> path;  // recorded values, each made from the one before: the cause first, and the wrong value last

  int cause() const { return path.front(); }
};

// Nothing, if the recording does not show that value to be wrong.
std::optional<Trail> find_trail(const Recording& recording, int wrong);

// Whether the ranks' terms have one device's value as their average.
bool is_average(const Relation& relation, const Mesh& mesh);

struct Explanation {
  std::vector<Label> trail;
  std::vector<Label> suspects;  // other places that may hold the mistake
  std::string help;             // what to look at. Nothing in it has been proven to mend the program
};
Explanation explain(const Recording& recording, const Trail& trail);

}  // namespace spmdrun::cause
