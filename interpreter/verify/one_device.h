// Is the program right? Evaluates the ranks and one device in f64, so the program's own types cannot hide a fault.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/context.h"
#include "interpreter/verify/gradients.h"

namespace spmdrun::verification {

// How two values in f64 compare.
struct Match {
  enum Outcome : uint8_t {
    kEqual,       // closely enough to have shown a fault of 0.1%
    kUnresolved,  // noise explains the difference, and could hide a fault
    kDifferent,
  };
  Comparand got;
  Comparand want;  // does not exist if there is nothing to compare with
  Outcome outcome = kEqual;
  Disagreement elements;  // unless they are equal
};

struct F64Output {
  Comparand ranks;        // the whole value
  Comparand as_expected;  // `ranks`, as Context::comparand_of() gives it
  Match with_one_device;
  Match with_equals;
  Match among_replicas;      // compared only for an output with `data` or `file`
  FaultPtr cause;            // the step from which it differs from one device's, and never agrees again
  FaultPtr divergence;       // a step in a loop that differed beyond noise, and has not been equal since
  FaultPtr unresolved_from;  // the step from which its match is unresolved
};

struct F64Result {
  std::vector<F64Output> outputs;
  std::vector<Fault> false_claims;  // a claim is an `assume`
  FaultPtr cause_of_false_claim;
  std::vector<Fault> unchecked_claims;
  std::vector<GradientDifference> suspect_gradients;
  std::vector<HiddenFactor> hidden_factors;
  ValueSet always_equal;  // the bound values that were one device's whenever they were compared
  // For each per_rank `grad` result that was exactly zero in every iteration, the indices of its probes.
  std::vector<std::vector<int>> zero_gradients;
};

enum class Pass : uint8_t {
  kQuick,  // allows only a fixed tight bound, so a difference may be just rounding
  kFull,   // derives tolerances from noisy copies, and compares every binding to find causes
};

// Multiplies some gradients by a factor, on the ranks and on one device alike.
struct GradientScaling {
  GradientSources sources;
  double factor = 1;
};

F64Result compare_with_one_device(Context& context, Pass pass, const GradientScaling& scaling = {});

// How an output must relate to one device's value.
enum class Requirement : uint8_t {
  kEqual,
  kWithinRelError,
  kNone,  // its expectation says that it depends on the ranks
};

// A gradient that differs from one device's is a fault even if clipping or Adam hides it from the outputs, unless the
// program corrects it later. This tells the two apart by evaluating again with the gradient scaled down.
// `f64` comes from a full pass, and each output meets its requirement.
std::optional<Fault> find_hidden_fault(Context& context, const F64Result& f64,
                                       const std::vector<Requirement>& requirements);

// The diagnostic for an unresolved match.
Diagnostic ill_conditioned(const std::string& name, Span span, const std::string& detail);

}  // namespace spmdrun::verification
