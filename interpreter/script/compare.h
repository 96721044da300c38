// Compares the ranks' weights, gradients and marked outputs with one device's. docs/scripts.md gives the tolerances.
#pragma once

#include <optional>
#include <vector>

#include "interpreter/script/parameters.h"
#include "interpreter/verify/findings.h"

namespace spmdrun::script {

struct Compared {
  Comparison comparison;
  Value::Role role = Value::kOutput;
  std::vector<int> on_ranks;  // the value in each rank's recording, or kNone
  int on_one_device = kNone;
  bool is_zero = false;  // on both sides, but for rounding
  bool replicas_differ = false;
  bool shapes_differ = false;
  // Why it is inconclusive, if it is.
  ErrorCode doubt = ErrorCode::kRunsDiffer;
};

// In the order of execution. Initial weights are there only if they differ.
std::vector<Compared> compare(const Runs& runs, const Mesh& mesh, const Pairing& pairing);

}  // namespace spmdrun::script
