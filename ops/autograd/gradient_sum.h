#pragma once

#include <vector>

#include "ops/autograd/path_condition.h"
#include "ops/ir/builder.h"

namespace spmdrun {

// How the gradient of a value is placed, if no ranks do different work with the value.
Layout gradient_layout(const Layout& value, bool per_rank);
// Places one term as the gradient of `value` must be placed.
ValueRef conform(ValueRef term, const Layout& value, bool per_rank);

// The terms of one value's gradient. Different ranks may have used the value in different steps.
class GradientSum {
 public:
  struct Term {
    ValueRef value;
    PathCondition when;  // elsewhere the value means nothing

    ValueRef or_zeros() const;
  };

  // The value has been through conform().
  void add(Term term);
  // One for each set of ranks that has some.
  const std::vector<Term>& terms() const { return terms_; }
  RankSet ranks() const;
  // On all the active ranks, with zeros where there is no term. `layout` is the gradient_layout().
  Term total(Layout layout);

 private:
  std::vector<Term> terms_;
};

}  // namespace spmdrun
