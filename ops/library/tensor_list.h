#pragma once

#include <string>
#include <vector>

#include "ops/library/call.h"

namespace spmdrun {

// The values given to a step that takes several, or lists of them, and gives back as many in the same arrangement.
class TensorList {
 public:
  explicit TensorList(const Call& call);

  std::vector<ValueRef> tensors;  // numbers have become scalars
  std::vector<std::string> labels;

  Object arranged(const std::vector<ValueRef>& results) const { return arrangement_.with_terms(results); }

 private:
  void add(const Call& call, const Object& object, const std::string& label, Span span);

  Object arrangement_;
};

}  // namespace spmdrun
