// Compressed all_reduce, written with primitives, so that the encoded tensors are what is really sent.
#pragma once

#include <vector>

#include "ops/library/sources.h"
#include "ops/primitives/collectives.h"

namespace spmdrun {

// Refuses a `codec` or `feedback` that is not understood.
void check_codec(const Call& call);

// Sums one bucket of partial values, in a Scope::kCodec. `first` is its first tensor's position among the step's.
std::vector<ValueRef> all_reduce_encoded(Call& call, const Request& request,
                                         const std::vector<CollectiveOperand>& operands, size_t first);

}  // namespace spmdrun
