#pragma once

#include <functional>
#include <vector>

#include "ops/library/tensor_list.h"
#include "ops/primitives/collectives.h"

namespace spmdrun {

// Of a communication step on one device, or over no axis.
Object passed_through(const TensorList& tensor_list);

// Calls `send` with each bucket and the position of its first tensor, and returns all the results.
std::vector<ValueRef> in_buckets(
    const Call& call, const std::vector<CollectiveOperand>& entries,
    const std::function<std::vector<ValueRef>(const std::vector<CollectiveOperand>&, size_t)>& send);

}  // namespace spmdrun
