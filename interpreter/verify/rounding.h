// How far rounding can move a result: rules that add noise to the f64 evaluator, and bounds for single instructions.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/verify/evaluator.h"
#include "ops/primitives/evaluation.h"

namespace spmdrun::verification {

// The relative size of the noise that stands for rounding in f64: 512 times its roundoff.
constexpr double kLeastNoise = 0x1p-44;

// Whether the instruction is a sum of floats that cuBLAS or NCCL makes on a GPU, in an order of its own choice.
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

enum class Range : uint8_t { kUnlimited, kOfTheType };
// Rounds every result to its type.
eval::Rule with_rounding(const Graph& graph, Range range);

struct BoundViolation {
  size_t result = 0;
  int rank = 0;
  int64_t element = 0;
  double got = 0;
  double exact = 0;
};

// The first element of `results` that no order of summation, and no accurate maths library, would give.
std::optional<BoundViolation> find_violation(const Graph& graph, const Instruction& instruction,
                                             const eval::Operands& operands,
                                             const std::vector<eval::PerRankTensor>& results);

}  // namespace spmdrun::verification
