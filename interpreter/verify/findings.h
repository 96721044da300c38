// The results of verification, as plain values for reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/ir/host_tensor.h"
#include "support/diagnostic.h"

namespace spmdrun {

// The test that the run's value of an output passed.
enum class Criterion : uint8_t {
  kNone,         // it did not pass
  kTolerance,    // its error is within the derived tolerance
  kAudit,        // its error is larger than that, but under 10%, and every step was computed within rounding
  kElementwise,  // every element is within a fixed tight bound, which spares a large run the audit
  kRelError,     // its error is within the `rel_error` that the program states
};

// The result for one output.
struct Comparison {
  std::string name;
  Shape shape;
  bool ok = false;
  bool is_inconclusive = false;  // it is not ok, but nothing shows it to be wrong
  Criterion passed_by = Criterion::kNone;
  double rel_error = 0;  // of the worst replica; NaN if the value has one, or the shapes differ
  double tolerance = 0;
  std::optional<double> ratio;    // where got = ratio * want, and it is not 1
  std::string detail;             // of a failure: the ranks, the worst element and any pattern
  bool is_ratio_trivial = false;  // it says nothing, as between two numbers, so only the JSON report has it
  // Of a script's gradients and weights: the optimizer step, from 1, and a phrase such as "gradients at step 1".
  int step = 0;
  std::string group;
};

struct Cause {
  Span span;
  std::string message;
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
};

struct Findings {
  std::vector<Comparison> outputs;
  std::vector<Diagnostic> diagnostics;  // errors, with the cause first
  std::optional<Cause> cause;           // there unless the run is verified
  bool is_inconclusive = false;         // the cause is a lack of evidence, and nothing is shown to be wrong
  bool needs_rounding = false;  // the cause shows only on a path that the run took, and exact arithmetic does not
};

// One binding of a watched name.
struct WatchEvent {
  std::string name;
  Span span;
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
  std::string placement;
  Pieces pieces;
  std::optional<HostTensor> whole;      // unless it is varying
  std::optional<HostTensor> reference;  // if one device reaches this point
};

}  // namespace spmdrun
