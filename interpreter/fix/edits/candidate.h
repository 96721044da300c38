#pragma once

#include <string>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun::fix {

struct EditKind {
  // How unlikely it is that a person would make such an edit, where 2 counts as much as being a step further away.
  int cost = 0;
  const char* fault = "";  // what is wrong at its place, if it is the fix
  // It keeps the ranks' result and changes one device's. Every other kind does the opposite.
  bool replaces_literal = false;
  // Its fault shows only much later, as that of a gradient rule does where the gradient is taken.
  bool acts_at_a_distance = false;
  // Whether ranks may then repeat each other's matrix products, as they may after a gather that was missing.
  bool may_repeat_work = true;
  // Whether it may leave a collective with no part in the outputs.
  bool may_bypass_collectives = true;
  // Moving whole tensors makes up for almost any mistake, so further away it would only hide where that is.
  bool only_beside_the_cause = false;
};

// One edit that may mend the program.
struct Candidate {
  EditKind kind;
  std::vector<Edit> edits;  // in the order of the text
  Span place;
  std::string advice;
  int other_statement = -1;  // that it edits too, as a move does
  int rank = 0;              // the lowest is tried first
  // What to try in its place if a gradient turns out to cross the collective that it adds.
  std::vector<Candidate> with_gradient_rule;
};

}  // namespace spmdrun::fix
