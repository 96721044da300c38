#pragma once

#include <set>
#include <utility>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// When a rank's backward pass gets to a value, where conditions on its own data have chosen what its loss is made of.
// PyTorch would not enter the rest of the graph, so that rest may give neither a NaN nor a call.
class PathCondition {
 public:
  // By default it always holds.
  bool always_holds() const { return paths_.contains({}); }
  // After a choice by the bool piece `condition`.
  PathCondition after(ValueId condition, bool holds) const;
  PathCondition or_else(const PathCondition& other) const;
  // A condition that it needs, and on which the ranks along `axes` may disagree. kNoValue if there is none.
  ValueId varying_along(const Graph& graph, AxisSet axes) const;
  // `x` on the ranks on which it holds, and zeros on the others.
  ValueRef apply_to(const ValueRef& x) const;

  bool operator==(const PathCondition&) const = default;

 private:
  using Path = std::set<std::pair<ValueId, bool>>;

  std::set<Path> paths_ = {Path()};  // it holds if all the choices of one of these do
};

}  // namespace spmdrun
