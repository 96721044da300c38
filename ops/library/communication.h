#pragma once

#include <functional>
#include <vector>

#include "ops/library/tensor_list.h"
#include "ops/primitives/collectives.h"

namespace spmdrun {

// Of a communication step on one device, or over no axis.
Object passed_through(const Bundle& bundle);

// Calls `send` with each bucket and the position of its first tensor, and returns all the results.
std::vector<Term> in_buckets(const Call& call, const std::vector<Parcel>& parcels,
                             const std::function<std::vector<Term>(const std::vector<Parcel>&, size_t)>& send);

}  // namespace spmdrun
