#pragma once

#include <map>
#include <vector>

#include "ops/library/operation.h"

namespace spmdrun {

// Follows each per_rank gradient through reductions and plain factors, and marks where it can be compared with the
// reference's. That finds a gradient that is N times too large even when clipping or Adam hides it.
class GradientProbes {
 public:
  // After a call at `site`, whose positional arguments held `operands`.
  void follow(Builder& builder, const Operation& operation, const std::vector<ValueRef>& operands, const Object& result,
              int site);
  // A loop carries `from` on as `to`.
  void carry(ValueId from, ValueId to);
  void forget_from(ValueId first) { last_probes_.erase(last_probes_.lower_bound(first), last_probes_.end()); }

 private:
  bool is_gradient(const ValueRef& term) const { return last_probes_.contains(term.id()); }
  bool stays_a_gradient(std::string_view operation, const std::vector<ValueRef>& operands) const;
  void note(Builder& builder, const ValueRef& gradient, std::vector<int> made_from, int site, int part);

  // For each gradient, the sites of the marks that it was last seen at.
  std::map<ValueId, std::vector<int>> last_probes_;
};

}  // namespace spmdrun
