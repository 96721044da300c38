#pragma once

#include <list>

#include "interpreter/verify/compare/leeway.h"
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

  Side whole(ValueId value) const { return wholes_of(exact_.value(value), exact_.graph(), value); }
  Wobble wobble(ValueId value, const Side& exact) const;

 private:
  Subject& subject_;
  plain::Evaluator exact_;
  std::list<plain::Evaluator> copies_;
};

}  // namespace spmdrun::verification
