// Primitives that move elements within a rank, or only change how its piece is seen.
#include <algorithm>
#include <functional>
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

Type with_dims(const ValueRef& x, std::vector<Dim> dims) {
  Type type{x.dtype(), {std::move(dims), x.layout().placements}};
  type.layout.renumber();
  return type;
}

}  // namespace

ValueRef view(const ValueRef& x, std::vector<Dim> dims) {
  return x.builder().emit(op::View{}, {x}, with_dims(x, std::move(dims)));
}

ValueRef pass_through(const ValueRef& x, op::View::Purpose purpose) {
  return x.builder().emit(op::View{purpose}, {x}, x.type());
}

ValueRef unsqueeze(const ValueRef& x, int dim) {
  std::vector<Dim> dims = x.layout().dims;
  dims.insert(dims.begin() + dim, Dim(1));
  return view(x, std::move(dims));
}

ValueRef squeeze(const ValueRef& x, const std::vector<int>& dims) {
  std::vector<Dim> kept;
  for (int d = 0; d < x.ndim(); ++d) {
    if (std::find(dims.begin(), dims.end(), d) == dims.end()) kept.push_back(x.dim(d));
  }
  return dims.empty() ? x : view(x, std::move(kept));
}

ValueRef permute(const ValueRef& x, const std::vector<int>& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  std::vector<Dim> dims;
  dims.reserve(order.size());
  for (const int d : order) dims.push_back(x.dim(d));
  return x.builder().emit(op::Permute{order}, {x}, with_dims(x, std::move(dims)));
}

ValueRef window(const ValueRef& x, op::DynamicSlice op, const ValueRef& start, Dim size) {
  Type type = x.type();
  for (const Cut& cut : x.dim(op.dim).cuts) type.layout.placements[cut.axis] = Placement::partial();
  for (const int axis : axes_in(start.varying_axes() & x.layout().axes_where(Placement::kReplicated))) {
    type.layout.placements[axis] = Placement::varying();
  }
  type.layout.dims[op.dim] = std::move(size);
  type.layout.renumber();
  return x.builder().emit(op, {x, start}, std::move(type));
}

ValueRef cut_locally(const ValueRef& x, int dim, const Dim& target, bool is_shard) {
  const Extent start = combine(x.builder().mesh(), target.offset(), x.dim(dim).offset(), std::minus<>());
  return window(x, {dim, false, is_shard}, number(x.builder(), start), target);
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

ValueRef place(const ValueRef& x, Layout layout) {
  if (layout.equals(x.builder().mesh(), x.layout())) return x;
  return x.builder().emit(op::View{op::View::kPlace}, {x}, {x.dtype(), std::move(layout)});
}

ValueRef only_on(const ValueRef& x, int axis, int holder) {
  return place(x, x.layout().only_on(x.builder().mesh(), axis, holder));
}

ValueRef as_pieces(const ValueRef& x) {
  if (x.is_number() || (x.layout().axes_where(Placement::kSharded) | x.layout().axes_where(Placement::kPartial)) == 0)
    return x;
  return place(x, x.layout().as_pieces());
}

ValueRef as_varying(const ValueRef& x, AxisSet axes) {
  Layout layout = x.layout();
  for (const int axis : axes_in(axes & layout.axes_where(Placement::kReplicated)))
    layout.placements[axis] = Placement::varying();
  return place(x, std::move(layout));
}

ValueRef keep_one(const ValueRef& x, int axis, Placement result, std::vector<Dim> dims) {
  const int keeper = x.placement(axis).kind == Placement::kOn ? x.placement(axis).index : 0;
  Type type = with_dims(x, std::move(dims));
  type.layout.placements[axis] = result;
  return x.builder().emit(op::MaskToRank{axis, keeper}, {x}, std::move(type));
}

ValueRef as_partial(const ValueRef& x, AxisSet axes) {
  ValueRef term = x;
  for (const int axis : axes_in(axes)) term = keep_one(term, axis, Placement::partial(), term.layout().dims);
  return term;
}

}  // namespace spmdrun
