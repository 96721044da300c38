// Primitives that move elements within a rank, or only change how its piece is seen.
#include <algorithm>
#include <functional>
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

Type with_dims(const Term& x, std::vector<Dim> dims) {
  Type type{x.dtype(), {std::move(dims), x.layout().placements}};
  type.layout.renumber();
  return type;
}

}  // namespace

Term view(const Term& x, std::vector<Dim> dims) {
  return x.builder().emit(form::View{}, {x}, with_dims(x, std::move(dims)));
}

Term pass_through(const Term& x, form::View::Purpose purpose) {
  return x.builder().emit(form::View{purpose}, {x}, x.type());
}

Term unsqueeze(const Term& x, int dim) {
  std::vector<Dim> dims = x.layout().dims;
  dims.insert(dims.begin() + dim, Dim(1));
  return view(x, std::move(dims));
}

Term squeeze(const Term& x, const std::vector<int>& dims) {
  std::vector<Dim> kept;
  for (int d = 0; d < x.ndim(); ++d) {
    if (std::find(dims.begin(), dims.end(), d) == dims.end()) kept.push_back(x.dim(d));
  }
  return dims.empty() ? x : view(x, std::move(kept));
}

Term permute(const Term& x, const std::vector<int>& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  std::vector<Dim> dims;
  dims.reserve(order.size());
  for (const int d : order) dims.push_back(x.dim(d));
  return x.builder().emit(form::Permute{order}, {x}, with_dims(x, std::move(dims)));
}

Term window(const Term& x, form::Window form, const Term& start, Dim size) {
  Type type = x.type();
  for (const Cut& cut : x.dim(form.dim).cuts) type.layout.placements[cut.axis] = Placement::partial();
  for (const int axis : axes_in(start.varying_axes() & x.layout().axes_where(Placement::kReplicated))) {
    type.layout.placements[axis] = Placement::varying();
  }
  type.layout.dims[form.dim] = std::move(size);
  type.layout.renumber();
  return x.builder().emit(form, {x, start}, std::move(type));
}

Term cut_locally(const Term& x, int dim, const Dim& target, bool is_shard) {
  const Extent start = combine(x.builder().mesh(), target.offset(), x.dim(dim).offset(), std::minus<>());
  return window(x, {dim, false, is_shard}, number(x.builder(), start), target);
}

Term concat(const std::vector<Term>& parts, int dim) {
  Builder& builder = parts[0].builder();
  const DType dtype = promoted_type(parts);
  std::vector<Operand> operands;
  for (const Term& part : parts) {
    require_whole(part, dim);
    operands.push_back({convert_to(part, dtype), consecutive(part.ndim())});
    operands.back().factors[dim] = kOwnDimension;
  }
  const Aligned aligned = align(builder, std::move(operands), Linearity::kRearrange);
  Extent length = 0;
  for (const Term& part : aligned.operands)
    length = combine(builder.mesh(), length, part.dim(dim).whole, std::plus<>());
  std::vector<Dim> dims = aligned.factors;
  dims.resize(parts[0].ndim());
  dims[dim] = length;
  return builder.emit(form::Concat{dim}, aligned.operands, {dtype, aligned.result(std::move(dims))});
}

Term place(const Term& x, Layout layout) {
  if (layout.equals(x.builder().mesh(), x.layout())) return x;
  return x.builder().emit(form::View{form::View::kPlace}, {x}, {x.dtype(), std::move(layout)});
}

Term only_on(const Term& x, int axis, int holder) {
  return place(x, x.layout().only_on(x.builder().mesh(), axis, holder));
}

Term as_pieces(const Term& x) {
  if (x.is_number() || (x.layout().axes_where(Placement::kSharded) | x.layout().axes_where(Placement::kPartial)) == 0)
    return x;
  return place(x, x.layout().as_pieces());
}

Term as_varying(const Term& x, AxisSet axes) {
  Layout layout = x.layout();
  for (const int axis : axes_in(axes & layout.axes_where(Placement::kReplicated)))
    layout.placements[axis] = Placement::varying();
  return place(x, std::move(layout));
}

Term keep_one(const Term& x, int axis, Placement result, std::vector<Dim> dims) {
  const int keeper = x.placement(axis).kind == Placement::kOn ? x.placement(axis).index : 0;
  Type type = with_dims(x, std::move(dims));
  type.layout.placements[axis] = result;
  return x.builder().emit(form::Keep{axis, keeper}, {x}, std::move(type));
}

Term as_partial(const Term& x, AxisSet axes) {
  Term term = x;
  for (const int axis : axes_in(axes)) term = keep_one(term, axis, Placement::partial(), term.layout().dims);
  return term;
}

}  // namespace spmdrun
