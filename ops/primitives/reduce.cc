// Reduce: a sum, max or min along some dimensions.
#include <algorithm>
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

ValueRef reduce_to(const ValueRef& x, ReduceOp op, std::vector<Dim> dims) {
  Linearity linearity = op == ReduceOp::kMax ? Linearity::kMax : Linearity::kMin;
  if (op == ReduceOp::kSum) linearity = Linearity::kSum;
  const Aligned aligned = align(x.builder(), {{x, consecutive(x.ndim())}}, linearity);
  return x.builder().emit(op::Reduce{op}, {x}, {x.dtype(), aligned.result(std::move(dims), op)});
}

}  // namespace

ValueRef reduce(const ValueRef& x, ReduceOp op, const std::vector<int>& dims) {
  std::vector<Dim> kept = x.layout().dims;
  for (const int d : dims) kept[d] = 1;
  return reduce_to(x, op, std::move(kept));
}

ValueRef sum_to(const ValueRef& x, const std::vector<Dim>& dims) {
  const int leading = x.ndim() - static_cast<int>(dims.size());
  std::vector<Dim> padded(leading, Dim(1));
  padded.insert(padded.end(), dims.begin(), dims.end());
  const auto is_same = [&](const Dim& a, const Dim& b) { return a.equals(x.builder().mesh(), b); };
  const bool has_nothing_to_sum = std::equal(padded.begin(), padded.end(), x.layout().dims.begin(), is_same);
  return squeeze(has_nothing_to_sum ? x : reduce_to(x, ReduceOp::kSum, std::move(padded)), consecutive(leading));
}

template <>
ValueRef vjp(const op::Reduce& reduce, VjpContext& context) {
  const ValueRef& gradient = context.gradient;
  if (reduce.op == ReduceOp::kSum) return expand(gradient, context.operand_dims());
  // Entries that tie for the extreme share its gradient.
  const ValueRef is_extreme = equal(context.operand(0), context.result());
  const ValueRef ties = sum_to(convert_to(is_extreme, DType::kI64), gradient.layout().dims);
  return where(is_extreme, gradient / ties, 0);
}

template <>
eval::Cells evaluate_piece(const op::Reduce& reduce, const eval::Work& work) {
  const Shape shape = work.shape(0);
  const Shape kept = work.result_shape();
  const eval::Fold fold{reduce.op, work.dtype(0)};
  const eval::Cells& x = work.cells(0);
  eval::Cells result(element_count(kept), fold.identity());
  eval::walk_in_parallel(shape, eval::Path{row_major_strides(shape)}, eval::broadcast_path(kept, kept.size()),
                         [&](int64_t from, int64_t to) { fold.add(result[to], x[from]); });
  return result;
}

template <>
int64_t term_count(const op::Reduce& /*reduce*/, const eval::Work& work) {
  return element_count(work.shape(0)) / std::max<int64_t>(element_count(work.result_shape()), 1);
}

template <>
KernelDemand demand_of(const ReduceKernel& reduce) {
  return passes_over(reduce.lines, reduce.dtype, 1);
}

}  // namespace spmdrun
