// How far rounding can move a result: rules that add noise to the f64 evaluator, or make it round.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/verify/evaluator.h"
#include "ops/primitives/evaluation.h"

namespace spmdrun::verification {

// The relative size of the noise that stands for rounding in f64: 512 times its roundoff.
constexpr double kLeastNoise = 0x1p-44;

// Whether the instruction adds up floats, in an order that the machine may choose.
bool is_float_sum(const Graph& graph, const Instruction& instruction);
// For each element of a kSum's results, the sum of its terms' magnitudes.
std::vector<eval::PerRankTensor> magnitudes_of_terms(const Graph& graph, const Instruction& sum,
                                                     const eval::Operands& operands);
// The most terms that an element of one of a rank's results has.
double max_term_count(const eval::Work& sum, size_t result);
// Whether the instruction has sums of floats that cuBLAS or NCCL makes on a GPU, in an order of its own choice.
bool is_library_sum(const Graph& graph, const Instruction& instruction);

struct Noise {
  uint64_t copy = 0;
  std::optional<DType> precision;  // each value's own type, if not given
  // The noise, in units of that type's roundoff. It is never under 512 of f64's.
  double gain = 1;
  bool on_inputs = false;
  // The sums in which equal terms may give unequal results.
  enum Reordered : uint8_t { kNoSums, kLibrarySums, kAllSums };
  Reordered reorders = kNoSums;
  // Whether f16's subnormals, which begin at 6e-5, get as much noise as its smallest normal number.
  bool underflows = false;
  // An exact evaluation that has just taken the same step. With it, copies 2k and 2k + 1 get opposite noise, so that
  // between them they see both sides of a near-tie.
  const eval::Evaluator* guide = nullptr;
};

// Adds noise to every inexact result.
eval::Rule with_noise(const Graph& graph, const Noise& noise);

using eval::Range;
// Rounds every result to its type.
eval::Rule with_rounding(const Graph& graph, Range range);

}  // namespace spmdrun::verification
