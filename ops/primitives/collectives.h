#pragma once

#include <string>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// One tensor of a bucket, and where it is to end up.
struct CollectiveOperand {
  ValueRef value;
  Layout target;
  std::string label;
};

// Emits one bucket. The caller has checked that `collective` takes each value to its target.
std::vector<ValueRef> communicate(op::Collective collective, const std::vector<CollectiveOperand>& parcels);

}  // namespace spmdrun
