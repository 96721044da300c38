// Evaluations in f64 that advance together. Rounding is modelled as in Monte Carlo arithmetic: copies of an evaluation
// get random noise at each inexact step, and how far they move shows how far rounding can move a value.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <vector>

#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/context.h"
#include "interpreter/verify/rounding.h"

namespace spmdrun::verification {

// The exact evaluation of a graph, and noisy copies of it.
class Ensemble {
 public:
  using MakeEvaluator = plain::Evaluator (Context::*)(plain::Rule);

  // The copies are numbered from `noise.copy`.
  Ensemble(Context& context, MakeEvaluator make, int copies, Noise noise);
  Ensemble(const Ensemble&) = delete;
  Ensemble& operator=(const Ensemble&) = delete;

  const plain::Evaluator& exact() const { return exact_; }
  // A copy is dropped if noise pushes one of its indices out of range.
  const std::list<plain::Evaluator>& copies() const { return copies_; }

  const Instruction& step(const char* phase);
  // Replaces `value` in every evaluation by `change` of it.
  void update(ValueId value, const std::function<plain::PerRankTensor(const plain::PerRankTensor&)>& change);

  Comparand whole(ValueId value) const { return wholes_of(exact_.value(value), exact_.graph(), value); }
  NoiseSamples noise_samples(ValueId value, const Comparand& exact) const;

 private:
  Context& context_;
  plain::Evaluator exact_;
  std::list<plain::Evaluator> copies_;
};

struct WeightedCopy {
  std::vector<plain::PerRankTensor> exact;
  std::vector<plain::PerRankTensor> outputs;  // empty if the copy was dropped
  double weight = 1;                          // multiplies their distance from the exact ones
};
// The outputs under noise that stands for the rounding of any back end, whatever the order of its sums. kNoiseMargin
// gives no margin at a near-tie that the noise just fails to reach. So every other pair of copies has 4 times the noise
// instead, and a weight of 0.3, which leaves a margin of 4 * 0.3 = 1.2.
WeightedCopy copy_for_any_backend(Context& context, uint64_t copy);
// Most runs need one. The rest are for near-ties, and for elements that some copies happen to leave in place.
constexpr int kMaxBackendCopies = 16;

}  // namespace spmdrun::verification
