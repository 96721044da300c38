// Compares outputs with what `expect` says.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/context.h"

namespace spmdrun::verification {

// The output's `data`, `file` or `pieces`. It does not exist if there is none.
Comparand expected_values(const Output& output);

// Expected values were typed, or computed elsewhere, so they are compared within the precision that they seem to have.
// In both methods `exact` is the ranks' output in f64.
class Expectations {
 public:
  explicit Expectations(Context& context) : context_(context) {}

  // Nothing if `want` is met by `exact`, by the run's output `got`, or by an evaluation from unrounded inputs.
  std::optional<Disagreement> check(size_t output, const Comparand& want, const Comparand& exact, const Comparand& got);
  // Whether `other`, such as one device's value, meets an expectation that the ranks meet.
  bool is_met_by(const Comparand& other, size_t output, const Comparand& want, const Comparand& exact);

 private:
  void add_noisy_copy(Tolerance& tolerance, size_t output, DType precision, int copy);

  Context& context_;
  std::optional<std::vector<Comparand>> from_exact_inputs_;
  std::map<std::pair<DType, int>, std::vector<Comparand>> copies_;
};

struct BoundedComparison {
  double error = 0;
  Comparand want;
  const char* against = "";  // names `want` in a message, unless it is the first comparison
  bool must_equal_one_device = false;
};

// An output with a `rel_error` is held to that bound alone: against its expectation, among its replicas, and against
// one device. Returns the first comparison that fails, or else the first. `expected` and `one_device` may not exist.
BoundedComparison compare_within_rel_error(const Output& output, const Comparand& got, const Comparand& expected,
                                           const Comparand& one_device);

}  // namespace spmdrun::verification
