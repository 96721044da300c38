// The arithmetic of reductions and sorts, written once for the host and for a GPU.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ops/ir/element.h"
#include "ops/ir/elementwise_op.h"
#include "placement/placement.h"

namespace spmdrun {

SPMDRUN_ANYWHERE ElementwiseOp formula_of(ReduceOp op) {
  if (op == ReduceOp::kSum) return ElementwiseOp::kAdd;
  return op == ReduceOp::kMax ? ElementwiseOp::kMaximum : ElementwiseOp::kMinimum;
}

// What reducing no elements of `type` gives.
template <class T>
SPMDRUN_ANYWHERE T identity_of(ReduceOp op, DType type) {
  if (op == ReduceOp::kSum) return 0;
  if constexpr (std::is_integral_v<T>) {
    return visit_dtype(type, [op](auto constant) {
      constexpr int64_t kMin = info_of(constant.value).min_integer();
      constexpr int64_t kMax = info_of(constant.value).max_integer();
      return op == ReduceOp::kMax ? kMin : kMax;
    });
  } else {
    return op == ReduceOp::kMax ? T(-INFINITY) : T(INFINITY);
  }
}

// The order of topk: NaN first, then larger values, then lower indices.
template <class T>
SPMDRUN_ANYWHERE bool ranks_before(T a, int64_t a_index, T b, int64_t b_index) {
  if (a != a || b != b) return b == b || (a != a && a_index < b_index);
  return a > b || (a == b && a_index < b_index);
}

}  // namespace spmdrun
