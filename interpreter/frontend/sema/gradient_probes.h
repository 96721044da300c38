#pragma once

#include <set>
#include <vector>

#include "ops/library/operation.h"

namespace spmdrun {

// Follows each per_rank gradient through reductions and plain factors, and puts a probe where it can be compared with
// the reference's. That finds a gradient that is N times too large even when clipping or Adam hides it.
class GradientProbes {
 public:
  // After a call at `site`, whose positional arguments held `operands`.
  void follow(Builder& builder, const Operation& operation, const std::vector<ValueRef>& operands, const Object& result,
              int site);
  // A loop carries `from` on as `to`.
  void carry(ValueId from, ValueId to) {
    if (gradients_.contains(from)) gradients_.insert(to);
  }
  void forget_from(ValueId first) { gradients_.erase(gradients_.lower_bound(first), gradients_.end()); }

  // After an `if`, a value is a gradient if each side gave one, or zeros.
  void merge(const std::vector<ValueRef>& sides, const ValueRef& merged);

 private:
  bool is_gradient(const ValueRef& term) const { return gradients_.contains(term.id()); }
  bool stays_a_gradient(std::string_view operation, const std::vector<ValueRef>& operands) const;

  std::set<ValueId> gradients_;
};

}  // namespace spmdrun
