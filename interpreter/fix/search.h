// The order in which edits are screened and proven.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter/fix/proof.h"
#include "interpreter/fix/subject.h"
#include "interpreter/fix/timer.h"

namespace spmdrun::fix {

struct ProvenFix {
  std::vector<Edit> edits;
  Span place;
  std::string fault;
  std::string advice;
  Proof proof;
  std::string if_literal_stays;  // where the fix replaces a literal: another proven edit, in words
};

// The best fix for `error`, if there is one. Throws OutOfTime.
std::optional<ProvenFix> search(const Subject& subject, const Overrides& overrides, const Diagnostic& error,
                                Timer& timer);

}  // namespace spmdrun::fix
