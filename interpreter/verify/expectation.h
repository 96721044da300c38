// Compares outputs with the values in `expect`, which were typed by people or computed in some other precision.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

Side expected_values(const Output& output);

class Expectations {
 public:
  explicit Expectations(Subject& subject) : subject_(subject) {}

  // `exact` is the output as the ranks give it in f64, and `got` as the run did. Either may meet the expectation.
  std::optional<Disagreement> check(size_t output, const Side& want, const Side& exact, const Side& got);
  // Whether `other`, such as one device's value, meets an expectation that the ranks meet.
  bool is_met_by(const Side& other, size_t output, const Side& want, const Side& exact);

 private:
  const std::vector<Side>& noisy_copy(DType precision, int copy);

  Subject& subject_;
  std::optional<std::vector<Side>> from_exact_inputs_;
  std::map<std::pair<DType, int>, std::vector<Side>> copies_;
};

}  // namespace spmdrun::verification
