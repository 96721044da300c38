// Permute, DynamicSlice and Concat: they move elements within a rank.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

Box box_at(Shape shape, int dim, int64_t offset) {
  Box box{Shape(shape.size(), 0), std::move(shape)};
  box.offset[dim] = offset;
  return box;
}

}  // namespace

ValueRef permute(const ValueRef& x, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return x;
  return x.builder().emit(op::Permute{order}, {x}, with_dims(x, items_at(x.layout().dims, order)));
}

template <>
ValueRef vjp(const op::Permute& permutation, VjpContext& context) {
  std::vector<int> inverse(permutation.order.size());
  for (size_t d = 0; d < inverse.size(); ++d) inverse[permutation.order[d]] = static_cast<int>(d);
  return permute(context.gradient, inverse);
}

template <>
eval::Cells evaluate_piece(const op::Permute& permute, const eval::Work& work) {
  const eval::Path path{items_at(row_major_strides(work.shape(0)), permute.order)};
  return eval::collect(work.cells(0), path, work.result_shape());
}

ValueRef dynamic_slice(const ValueRef& x, op::DynamicSlice op, const ValueRef& start, Dim size) {
  const AxisSet varying = start.varying_axes() & x.layout().axes_where(Placement::kReplicated);
  Type type = x.type();
  for (const Cut& cut : x.dim(op.dim).cuts) type.layout.placements[cut.axis] = Placement::partial();
  for (const int axis : axes_in(varying)) type.layout.placements[axis] = Placement::varying();
  type.layout.dims[op.dim] = std::move(size);
  type.layout.renumber();
  return x.builder().emit(op, {x, start}, std::move(type));
}

ValueRef cut_locally(const ValueRef& x, int dim, const Dim& target, LocalCut kind) {
  const Extent start = combine(x.builder().mesh(), target.offset(), x.dim(dim).offset(), std::minus<>());
  return dynamic_slice(x, {.dim = dim, .is_shard = kind == LocalCut::kShard}, number(x.builder(), start), target);
}

template <>
ValueRef vjp(const op::DynamicSlice& slice, VjpContext& context) {
  return dynamic_slice(context.gradient, {slice.dim}, -context.other_operand(), context.operand_dims()[slice.dim]);
}

template <>
eval::Cells evaluate_piece(const op::DynamicSlice& slice, const eval::Work& work) {
  const Shape shape = work.result_shape();
  const int64_t start = work.cells(1)[0].integer;
  const int64_t length = shape[slice.dim];
  const int64_t size = work.shape(0)[slice.dim];
  if (slice.must_fit && (start < 0 || start > size - length)) {
    refuse(ErrorCode::kIndexOutOfRange, work.span(),
           fmt::format("{} entries from {} do not fit in a dimension of size {}", length, start, size));
  }
  eval::Cells result(element_count(shape));
  if (start > -length && start < size) {
    eval::copy_overlap(work.cells(0), box_at(work.shape(0), slice.dim, 0), result, box_at(shape, slice.dim, start));
  }
  return result;
}

ValueRef concat(const std::vector<ValueRef>& parts, int dim) {
  Builder& builder = parts[0].builder();
  const DType dtype = promoted_type(parts);
  std::vector<Operand> operands;
  for (const ValueRef& part : parts) {
    require_whole(part, dim);
    operands.push_back({convert_to(part, dtype), consecutive(part.ndim())});
    operands.back().factors[dim] = kOwnDimension;
  }
  const Aligned aligned = align(builder, std::move(operands), Linearity::kRearrange);
  Extent length = 0;
  for (const ValueRef& part : aligned.operands)
    length = combine(builder.mesh(), length, part.dim(dim).whole, std::plus<>());
  std::vector<Dim> dims = aligned.factors;
  dims.resize(parts[0].ndim());
  dims[dim] = length;
  return builder.emit(op::Concat{dim}, aligned.operands, {dtype, aligned.result(std::move(dims))});
}

template <>
ValueRef vjp(const op::Concat& concat, VjpContext& context) {
  std::vector<Extent>& offsets = context.offsets;
  if (offsets.empty()) offsets.emplace_back(0);
  while (offsets.size() <= context.position) {
    const Layout& part = context.graph().layout(context.instruction.operands[offsets.size() - 1]);
    offsets.push_back(combine(context.graph().mesh, offsets.back(), part.dims[concat.dim].whole, std::plus<>()));
  }
  const ValueRef start = number(context.gradient.builder(), offsets[context.position]);
  return dynamic_slice(context.gradient, {concat.dim}, start, context.operand_dims()[concat.dim]);
}

template <>
eval::Cells evaluate_piece(const op::Concat& concat, const eval::Work& work) {
  const Box whole = box_at(work.result_shape(), concat.dim, 0);
  eval::Cells result(element_count(whole.size));
  int64_t offset = 0;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    const Box part = box_at(work.shape(i), concat.dim, offset);
    eval::copy_overlap(work.cells(i), part, result, whole);
    offset += part.size[concat.dim];
  }
  return result;
}

}  // namespace spmdrun
