// Is the result usable? Measures the error of the run's outputs, and how far rounding at the program's types can move
// them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "interpreter/verify/context.h"
#include "interpreter/verify/one_device.h"

namespace spmdrun::verification {

// Both are relative to the norm of the wanted value or, if that cancels to about zero, to the size of its terms.
struct Accuracy {
  double error = 0;
  double tolerance = 0;  // derived from the program alone
};

enum class Sampling : uint8_t {
  kEstimate,  // two copies, which estimate the tolerance
  kBound,     // kMaxBackendCopies more, before a run is failed for exceeding it
};

// Evaluates each copy of the program when it is first needed.
class AccuracyModel {
 public:
  AccuracyModel(Context& context, const F64Result& f64) : context_(context), f64_(f64) {}

  // With kRounded, `want` is an expectation, and its distance from the f64 evaluation is added to the tolerance.
  enum class Wanted : uint8_t { kExact, kRounded };
  // The accuracy of the whole output and then, if it has masks, of its other elements.
  std::vector<Accuracy> measure(size_t output, const Comparand& got, const Comparand& want, Wanted wanted,
                                Sampling sampling);

  // Absolute tolerances, by norm.
  double at_own_types(size_t output);
  double in_f64(size_t output);
  // Whether the computation magnifies f64's noise 2^30 times.
  bool is_chaotic(size_t output);
  // Whether limiting values to their types' ranges moves the output further than `allowed`, by norm.
  bool is_changed_by_overflow(size_t output, double allowed);
  bool comes_from_a_loop(size_t output);

 private:
  using Copy = std::optional<std::vector<Comparand>>;
  // Selects the elements that are measured.
  using Part = std::function<Comparand(const Comparand&)>;

  const std::vector<Comparand>& evaluated(Copy& copy, eval::Rule rule);
  // A movement is the norm of a copy's difference from the exact output.
  double movement(const std::vector<Comparand>& copy, size_t output, const Part& part) const;
  double movement_at_own_types(size_t output, const Part& part, Sampling sampling);
  double movement_in_f64(size_t output, const Part& part);
  bool cancels(size_t output, const Comparand& got, const Comparand& want, Wanted wanted, const Part& part);
  double size_of_terms(size_t output, const Part& part);

  Context& context_;
  const F64Result& f64_;
  Copy noisy_;
  Copy noisy_in_f64_;
  Copy reordered_;
  Copy reordered_in_f64_;
  Copy rounded_;
  Copy overflowing_;
  std::vector<WeightedCopy> backend_copies_;
  ValueSet from_loops_;
};

}  // namespace spmdrun::verification
