// TopK: the indices of the largest entries along a whole dimension.
#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/ir/arithmetic.h"
#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"

namespace spmdrun {

ValueRef top_indices(const ValueRef& x, int dim, const Extent& count) {
  require_whole(x, dim);
  require_complete(x);
  Layout layout = x.layout();
  layout.dims[dim] = count;
  return x.builder().emit(op::TopK{dim}, {x}, {DType::kI64, std::move(layout)});
}

template <>
eval::Cells evaluate_piece(const op::TopK& top, const eval::Work& work) {
  const eval::Cells& x = work.cells(0);
  const bool is_real = is_float(work.dtype(0));
  const eval::AlongDim from(work.shape(0), top.dim);
  const eval::AlongDim to(work.result_shape(), top.dim);
  eval::Cells result(to.lines() * to.length);
  std::vector<int64_t> order(from.length);
  for (int64_t line = 0; line < from.lines(); ++line) {
    const int64_t start = from.at(line, 0);
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + to.length, order.end(), [&](int64_t i, int64_t j) {
      const eval::Cell a = x[start + i * from.inner];
      const eval::Cell b = x[start + j * from.inner];
      return is_real ? ranks_before(a.real, i, b.real, j) : ranks_before(a.integer, i, b.integer, j);
    });
    for (int64_t i = 0; i < to.length; ++i) result[to.at(line, i)].integer = order[i];
  }
  return result;
}

template <>
Kernel kernel_for(const op::TopK& top, const KernelSignature& signature) {
  return TopKKernel{signature.dtype, lines_along(signature.in, top.dim), signature.out[top.dim]};
}

template <>
KernelDemand demand_of(const TopKKernel& top) {
  return passes_over(top.lines, top.dtype, 4);
}

}  // namespace spmdrun
