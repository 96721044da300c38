#pragma once

#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// How the gradient of a value is placed, if no ranks do different work with the value.
Layout gradient_layout(const Layout& value, bool per_rank);
// Places one term as the gradient of `value` must be placed.
ValueRef conform(ValueRef term, const Layout& value, bool per_rank);

// The terms of one value's gradient. Different ranks may have used the value in different steps.
class GradientSum {
 public:
  // The term has been through conform().
  void add(ValueRef term);
  // One for each set of ranks that has some.
  const std::vector<ValueRef>& terms() const { return terms_; }
  // On all the active ranks, with zeros where there is no term. `layout` is the gradient_layout().
  ValueRef total(Layout layout);

 private:
  std::vector<ValueRef> terms_;
};

}  // namespace spmdrun
