// Combines the f64 evaluation, the audit and the accuracy into a result for each output.
#pragma once

#include <vector>

#include "interpreter/verify/audit.h"
#include "interpreter/verify/one_device.h"

namespace spmdrun::verification {

struct OutputResult {
  Comparison comparison;  // without its name and shape
  FaultPtr fault;         // why it is wrong or inconclusive
  Requirement requirement = Requirement::kEqual;
  bool is_zero = false;  // in the run and in f64; an empty one is too
  bool has_elements = false;
};

// `f64` comes from a quick pass, and is replaced by a full one unless it is all clear. `results` has those of
// the earlier slices, and gains one for each output of `context`.
void check_outputs(Context& context, const Audit& audit, F64Result& f64, std::vector<OutputResult>& results);

}  // namespace spmdrun::verification
