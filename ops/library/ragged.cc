// all_to_all with counts that only the run knows.
#include <fmt/core.h>

#include <algorithm>

#include "ops/library/communication.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

ValueRef rows_to_send(const Call& call, AxisSet axes) {
  const std::vector<Argument> values = call.variadic();
  if (values.size() != 1 || !values[0].value.is_tensor() || values[0].value.term().ndim() == 0) {
    call.reject("values", "with counts, all_to_all sends the rows of one tensor",
                "make a separate call for each tensor, with the rows in its first dimension");
  }
  ValueRef x = as_pieces(values[0].value.term());
  for (const std::string_view option : {"dim", "concat_dim"}) {
    if (call.dim(option, x.ndim()) != 0)
      call.reject(option, "with counts, all_to_all can split and concatenate only dimension 0",
                  "permute the rows to the front first");
  }
  require_on_all(x, call.mesh().all_axes());
  const auto differs = [&](const Dim& dim) { return (dim.whole.axes() & axes) != 0; };
  if (std::any_of(x.layout().dims.begin() + 1, x.layout().dims.end(), differs)) {
    call.reject(
        "values",
        fmt::format("the ranks' rows differ in shape: the local tensors have shapes {}", x.layout().shape_text()),
        "pad the rows to one size", ErrorCode::kPiecesDoNotFit);
  }
  return x;
}

ValueRef counts_to_send(const Call& call, AxisSet axes) {
  const ValueRef counts = as_pieces(call.indices("counts"));
  const int members = call.mesh().group_size(axes);
  if (counts.ndim() != 1 || !counts.dim(0).whole.equals(call.mesh(), members)) {
    call.reject(
        "counts", fmt::format("the group has {} ranks, but counts has shape {}", members, counts.layout().shape_text()),
        "give one count for each rank of the group, as bincount(destinations, size()) does", ErrorCode::kShapeMismatch);
  }
  require_on_all(counts, call.mesh().all_axes());
  return guarded(counts, 0);
}

// A group of one keeps its first rows.
ValueRef kept_rows(const ValueRef& x, const ValueRef& counts, const Extent& capacity) {
  Builder& builder = x.builder();
  const Extent most =
      combine(builder.mesh(), capacity, x.dim(0).whole, [](int64_t a, int64_t b) { return std::min(a, b); });
  const ValueRef fits = where(counts < 0, ValueRef(builder, Scalar::truth(false)), counts < number(builder, most) + 1);
  assert_that({ErrorCode::kIndexOutOfRange,
               "in a group of one rank, the count is negative, or exceeds the number of rows or the capacity",
               "a single device keeps all the rows, so compute the capacity from shape(x, 0) and size(), or write the "
               "single-device steps under `reference:`"},
              fits);
  std::vector<Dim> column(x.ndim(), 1);
  column[0] = capacity;
  const ValueRef has_arrived = view(iota(builder, capacity) < counts, std::move(column));
  return where(has_arrived, dynamic_slice(x, {.dim = 0}, number(builder, 0), capacity),
               convert_to(number(builder, 0), x.dtype()));
}

// Each member learns the count that every other has for it.
ValueRef exchanged_counts(const ValueRef& counts, AxisSet axes, const std::string& label) {
  const Mesh& mesh = counts.builder().mesh();
  const ValueRef matrix = join(unsqueeze(counts, 0), claims_for(axes, Placement::sharded(0)));
  const Layout columns = cut_evenly(mesh, without_cuts(matrix.layout(), axes).value(), axes, 1);
  const ValueRef received = communicate({CollectiveKind::kAllToAll, axes}, {{matrix, columns, label}})[0];
  return view(as_pieces(received), counts.layout().dims);
}

}  // namespace

Object ragged_step(Call& call, GradRule rule) {
  if (!call.in_per_rank()) {
    call.reject(call.has("counts") ? "counts" : "capacity", "counts= and capacity= belong in a per_rank block",
                "put this step under `- per_rank:`", ErrorCode::kPerRankOnly);
  }
  if (!call.has("counts") || !call.has("capacity")) {
    call.reject("", "counts= and capacity= must be given together",
                "write y, received: all_to_all(x, counts=c, capacity=M), where M is the most rows that a rank may get");
  }
  if (rule == GradRule::kLocal)
    call.reject("grad", "grad=local cannot be used with counts=, because the rows move to other ranks",
                "use grad=adjoint or grad=none");
  const AxisSet axes = call.axes();
  const ValueRef x = rows_to_send(call, axes);
  const ValueRef counts = counts_to_send(call, axes);
  const Extent capacity = call.count("capacity");
  if (call.builder.is_reference || axes == 0) {
    const ValueRef rows = kept_rows(x, counts, capacity);
    return Object::list({rows, pass_through(counts)});
  }
  const ValueRef received = exchanged_counts(counts, axes, call.text(call.argument("counts").span));
  const op::Collective collective{.axes = axes, .grad = rule, .labels = {call.text(call.variadic()[0].span)}};
  return Object::list({ragged_all_to_all(collective, x, counts, received, capacity), received});
}

}  // namespace spmdrun
