// One side of an exchange: a rank's tensors, as they lie in the buffer that is sent or received. It holds the first
// member's part of each tensor, then the second member's, and so on.
#pragma once

#include <vector>

#include "interpreter/compiler/planner.h"

namespace spmdrun {

struct BucketEntry {
  ValueId own = kNoValue;    // the operand that a rank sends, or the result that it receives
  ValueId other = kNoValue;  // the same entry of the bucket, on the far side
};

struct Side {
  Place place;
  int64_t count = 0;
  std::vector<Transfer> parts;  // if it is split and steps are planned: one for each member
};

// With `split`, each member of the group over `axes` has a part of its own.
Side pack(Planner& planner, const std::vector<BucketEntry>& parcels, AxisSet axes, bool split);
// Binds the results, which hold their values once the exchange has finished and `unpacking` is done.
Side expect(Planner& planner, const std::vector<BucketEntry>& parcels, AxisSet axes, bool split, Unpacking& unpacking);

}  // namespace spmdrun
