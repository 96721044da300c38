#pragma once

#include <list>

#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/rounding.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

// The exact evaluation of a graph, and noisy copies that keep in step with it.
class Ensemble {
 public:
  using MakeEvaluator = plain::Evaluator (Subject::*)(plain::Rule);

  // The copies have `noise`, and are numbered on from its `copy`.
  Ensemble(Subject& subject, MakeEvaluator make, int copies, Noise noise);
  Ensemble(const Ensemble&) = delete;
  Ensemble& operator=(const Ensemble&) = delete;

  plain::Evaluator& exact() { return exact_; }
  const plain::Evaluator& exact() const { return exact_; }
  // Without those in which noise has pushed an index out of range.
  const std::list<plain::Evaluator>& copies() const { return copies_; }

  const Instruction& step(const char* phase);
  // All go on from `spread` in place of `value`, so the noise that it has gathered is forgotten.
  void restart_from(ValueId value, const plain::PerRankTensor& spread);
  void scale(ValueId value, double factor);

  Side whole(ValueId value) const { return wholes_of(exact_.value(value), exact_.graph(), value); }
  NoiseSamples noise_samples(ValueId value, const Side& exact) const;

 private:
  Subject& subject_;
  plain::Evaluator exact_;
  std::list<plain::Evaluator> copies_;
};

struct WeightedCopy {
  std::vector<plain::PerRankTensor> exact;
  std::vector<plain::PerRankTensor> outputs;  // none if noise has pushed an index out of range
  double weight = 1;                          // of their movement from the exact ones
};
// The outputs with noise that stands for the rounding of any back end, whatever the order of its sums. A tolerance is 4
// times the movement, which is no margin at a near-tie that the noise just fails to reach. So every other pair of
// copies has 4 times the noise instead, with a weight that leaves 4 * 0.3 = 1.2 times its movement.
WeightedCopy copy_of_any_run(Subject& subject, uint64_t copy);

}  // namespace spmdrun::verification
