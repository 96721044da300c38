// How far the run's outputs are from what they should be, and how far rounding at the program's types can move them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "interpreter/verify/ensemble.h"
#include "interpreter/verify/one_device.h"

namespace spmdrun::verification {

// Both are relative to the norm of what is wanted or, if that cancels to about zero, to that of its terms.
struct Accuracy {
  double error = 0;
  double tolerance = 0;  // derived from the program alone
};

// Two copies give a fair estimate of the tolerance. It takes more to make it a bound that no right run passes.
enum class Effort : uint8_t { kEstimate, kBound };

// Each answer evaluates what it needs when it is first asked for. Sides are cut as the output's expectation is.
class Tolerances {
 public:
  Tolerances(Subject& subject, const Agreement& agreement) : subject_(subject), agreement_(agreement) {}

  // Of the whole output and then, if it has masks, of its other elements. The ranks' exact value is taken to be as
  // good as `want`, so the distance between those two counts as rounding if `want` is an expectation.
  enum class Wanted : uint8_t { kExact, kRounded };
  std::vector<Accuracy> measure(size_t output, const Side& got, const Side& want, Wanted wanted, Effort effort);

  // These two are norms, not relative to anything.
  double at_own_types(size_t output);
  double in_f64(size_t output);
  // Whether the computation magnifies even f64's rounding a billion times.
  bool is_chaotic(size_t output);
  // Whether it moves further than rounding can when the types' largest values limit it.
  bool is_changed_by_overflow(size_t output);

 private:
  using Copy = std::optional<std::vector<Side>>;
  // Picks the elements that are measured.
  using Part = std::function<Side(const Side&)>;

  const std::vector<Side>& evaluated(Copy& copy, plain::Rule rule);
  double movement(const std::vector<Side>& copy, size_t output, const Part& part) const;
  double movement_at_own_types(size_t output, const Part& part, Effort effort);
  double movement_in_f64(size_t output, const Part& part);
  bool cancels(size_t output, const Side& got, const Side& want, Wanted wanted, const Part& part);
  double terms_of(size_t output, const Part& part);
  bool comes_from_a_loop(size_t output);

  Subject& subject_;
  const Agreement& agreement_;
  Copy noisy_;
  Copy noisy_in_f64_;
  Copy reordered_;
  Copy reordered_in_f64_;
  Copy rounded_;
  Copy overflowing_;
  std::vector<WeightedCopy> further_;
  ValueSet from_loops_;
};

}  // namespace spmdrun::verification
