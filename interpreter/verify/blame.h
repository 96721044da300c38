// Puts the error of a mismatch at the step that caused it, with the trail that leads there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter/verify/context.h"
#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {

struct Mismatch {
  Fault fault;                   // where the comparison first saw it
  std::optional<size_t> output;  // that shows it, if one does
  std::string detail;            // how that output differs
};

// The errors to report: the mismatch, and then each false claim that does not merely follow from it.
std::vector<Fault> blame(Context& context, const Mismatch& mismatch, const std::vector<Fault>& false_claims);

}  // namespace spmdrun::verification
