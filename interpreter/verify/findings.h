// What verification found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/diagnostic.h"
#include "ops/host_tensor.h"

namespace spmdrun {

struct Comparison {
  std::string name;
  Shape shape;
  bool ok = false;
  double rel_error = 0;  // of the worst replica; NaN if the value has one, or the shapes differ
  double tolerance = 0;
  std::optional<double> ratio;  // where got = ratio * want, and it is not 1
  std::string detail;           // of a failure: the ranks, the worst element and any pattern
};

struct Cause {
  Span span;
  std::string message;
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
};

struct Findings {
  std::vector<Comparison> outputs;
  std::vector<Diagnostic> diagnostics;  // errors, such as a false claim, and warnings
  std::optional<Cause> cause;           // there exactly when the verdict is a mismatch
};

// One binding of a watched name.
struct Sighting {
  std::string name;
  Span span;
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
  std::string placement;
  Pieces pieces;
  std::optional<HostTensor> whole;      // unless it is varying
  std::optional<HostTensor> reference;  // if one device reaches this point
};

}  // namespace spmdrun
