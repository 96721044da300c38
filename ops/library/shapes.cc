#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

// An empty dimension counts as 1, so that the others still line up.
int64_t product(const Shape& shape, size_t begin, size_t end) {
  int64_t result = 1;
  for (size_t d = begin; d < end; ++d) result *= std::max<int64_t>(1, shape[d]);
  return result;
}

Shape resolved_shape(const ValueRef& x, const std::vector<Extent>& sizes, int rank, bool names_rank) {
  Shape shape;
  double bound = 1;
  for (const Extent& size : sizes) {
    shape.push_back(size.at(rank));
    bound *= static_cast<double>(std::max<int64_t>(1, shape.back()));
  }
  const std::string wanted = to_string(shape);
  const Shape have = x.layout().whole_shape(rank);
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  if (bound < 0x1p62 && std::ranges::all_of(shape, [](int64_t size) { return size >= 0; })) {
    const int64_t rest = element_count(shape);
    if (unknown != shape.end() && rest != 0) *unknown = element_count(have) / rest;
    if (element_count(shape) == element_count(have) && (unknown == shape.end() || rest != 0)) return shape;
  }
  refuse(ErrorCode::kShapeMismatch, x.builder().location().span,
         fmt::format("{} has shape {}{}, which cannot become {}", text_of(x), to_string(have),
                     names_rank ? fmt::format(" on rank {}", rank) : "", wanted),
         fmt::format("the sizes must multiply to {}, and one of them may be -1", element_count(have)));
}

std::optional<Dim> moved_cuts(const Mesh& mesh, const Dim& from, int64_t inner_before, int64_t size,
                              int64_t inner_after) {
  Dim to = size;
  for (const Cut& cut : from.cuts) {
    if (std::ranges::any_of(cut.size.entries(), [&](int64_t block) { return block * inner_before % inner_after != 0; }))
      return std::nullopt;
    const auto scaled = [&](const Extent& extent) {
      return combine(mesh, extent, inner_before, [&](int64_t a, int64_t b) { return a * b / inner_after; });
    };
    to.cuts.push_back(inner_before == inner_after ? cut : Cut{cut.axis, scaled(cut.size), scaled(cut.offset)});
  }
  return to;
}

void move_sharding(const ValueRef& x, int d, const Shape& after, std::vector<Dim>& dims) {
  const Shape before = x.layout().whole_shape();
  int target = -1;
  for (int e = 0; e < static_cast<int>(after.size()) && !(before[d] == 1 && target >= 0); ++e) {
    if (product(after, 0, e) == product(before, 0, d) && dims[e].cuts.empty() && (before[d] == 0) == (after[e] == 0))
      target = e;
  }
  std::optional<Dim> moved;
  if (target >= 0 && product(before, 0, before.size()) == product(after, 0, after.size())) {
    moved = moved_cuts(x.builder().mesh(), x.dim(d), product(before, d + 1, before.size()), after[target],
                       product(after, target + 1, after.size()));
  }
  if (moved) {
    dims[target] = std::move(*moved);
    return;
  }
  const int axis = x.dim(d).cuts[0].axis;
  DiagnosticBuilder(
      x.builder(), ErrorCode::kReshapeSplitsBlocks,
      fmt::format("{}, and its shards would not be slices of the new shape {}", describe(x, axis), to_string(after)))
      .because(target < 0 ? "the sharded dimension is merged into an earlier one, so a rank's entries would no longer "
                            "be next to each other"
                          : fmt::format("a shard would end partway through an entry of dimension {}", target))
      .trace(x, axis)
      .remedy_by_replicating("gather first", x, x.dim(d).cut_axes())
      .or_else(target < 0 ? "transpose the sharded dimension to the front"
                          : "choose sizes that are divisible by the number of ranks")
      .raise();
}

Object transpose(Call& call) {
  const ValueRef x = call.tensor("x");
  if (x.ndim() < 2 && !call.has("a") && !call.has("b"))
    call.reject("x", "transpose needs a tensor with at least two dimensions",
                "unsqueeze(x, 1) makes a vector a column");
  const ValueRef lifted = at_least_1d(x);
  std::vector<int> order = consecutive(lifted.ndim());
  std::swap(order[call.dim("a", lifted.ndim(), -2)], order[call.dim("b", lifted.ndim(), -1)]);
  return scalar_if(x, permute(lifted, order));
}

Object permute_dims(Call& call) {
  const ValueRef x = call.tensor("x");
  const std::vector<int> order = call.dims("order", x.ndim());
  if (std::ssize(call.integers("order")) != x.ndim())
    call.reject("order", fmt::format("the order must name all {} dimensions", x.ndim()));
  return permute(x, order);
}

// As in PyTorch, a dimension whose size is not 1 stays.
Object squeeze_dims(Call& call) {
  const ValueRef x = call.tensor("x");
  std::vector<int> units;
  for (const int d : call.dims("dim", x.ndim())) {
    const bool has_unit = std::ranges::count(x.dim(d).whole.entries(), 1) != 0;
    if (call.has("dim") || has_unit) require_whole(x, d);
    if (has_unit && !x.dim(d).is_unit())
      call.reject("dim", fmt::format("dimension {} has size 1 on some ranks only", d), "use reshape",
                  ErrorCode::kDiffersByRank);
    if (has_unit) units.push_back(d);
  }
  return squeeze(x, units);
}

std::vector<ValueRef> joinable(Call& call) {
  std::vector<ValueRef> parts = call.tensors("tensors");
  const DType dtype = promoted_type(parts);
  for (ValueRef& part : parts) {
    if (part.is_number()) part = convert_to(part, dtype);
    if (part.ndim() == parts[0].ndim()) continue;
    call.reject("tensors",
                fmt::format("one tensor has shape {}, but another has shape {}", parts[0].layout().shape_text(),
                            part.layout().shape_text()),
                "give them the same number of dimensions", ErrorCode::kShapeMismatch);
  }
  return parts;
}

Object concat_list(Call& call) {
  const std::vector<ValueRef> parts = joinable(call);
  return concat(parts, call.dim("dim", parts[0].ndim()));
}

Object stack(Call& call) {
  std::vector<ValueRef> parts = joinable(call);
  const int dim = call.dim("dim", parts[0].ndim() + 1);
  for (ValueRef& part : parts) part = unsqueeze(part, dim);
  return concat(parts, dim);
}

Object pad(Call& call) {
  const ValueRef x = call.tensor("x");
  const int dim = call.dim("dim", x.ndim());
  require_whole(x, dim);
  const Extent added = combine(call.mesh(), call.extent("before"), call.extent("after"), std::plus<>());
  const Extent length = combine(call.mesh(), x.dim(dim).whole, added, std::plus<>());
  for (const int64_t size : length.entries()) {
    if (size < 0)
      call.reject("before", fmt::format("this would leave dimension {} with {} entries", dim, size),
                  "remove fewer entries");
  }
  return dynamic_slice(x, {dim}, -number(call.builder, call.extent("before")), length);
}

// The part of a sharded dimension that lies within one block belongs to that block's owner.
ValueRef from_owner(const ValueRef& x, int dim, int64_t start, int64_t length) {
  const Mesh& mesh = x.builder().mesh();
  const Dim& cut = x.dim(dim);
  for (const int rank : mesh.group(0, cut.cut_axes())) {
    const int64_t offset = cut.offset().at(rank);
    if (start < offset || start + length > offset + cut.local().at(rank)) continue;
    Layout layout = x.layout();
    for (size_t i = cut.cuts.size(); i-- > 0;) {
      const int axis = cut.cuts[i].axis;
      layout = layout.only_on(mesh, axis, mesh.index(rank, axis));
    }
    return dynamic_slice(place(x, std::move(layout)), {dim}, start - offset, length);
  }
  require_whole(x, dim);
  return x;
}

ValueRef part_of(Call& call, const ValueRef& x, int dim, std::string_view start_name, const Extent& length) {
  const ValueRef given = call.number(start_name, 0);
  const Extent& size = x.dim(dim).whole;
  if (!given.is_known() && is_integer(given.dtype()) && x.dim(dim).cuts.empty()) {
    return dynamic_slice(x, {.dim = dim, .must_fit = true}, where(given < 0, given + number(call.builder, size), given),
                         length);
  }
  const Extent written = call.extent(start_name);
  const AxisSet uneven = written.axes() | size.axes() | length.axes();
  const auto checked_start = [&](int rank) {
    const int64_t first = written.at(rank) + (written.at(rank) < 0 ? size.at(rank) : 0);
    bool is_held = true;
    for (const int axis : axes_in(uneven & x.layout().axes_where(Placement::kOn)))
      is_held &= call.mesh().index(rank, axis) == x.placement(axis).index;
    if (!is_held || (first >= 0 && first + length.at(rank) <= size.at(rank))) return first;
    const std::string what = start_name == "index"
                                 ? fmt::format("index {}", written.at(rank))
                                 : fmt::format("a length of {} from {}", length.at(rank), written.at(rank));
    call.reject(start_name,
                fmt::format("{} is outside dimension {}, which has {} entries{}", what, dim, size.at(rank),
                            uneven != 0 ? fmt::format(" on rank {}", rank) : ""),
                "indices count from 0", ErrorCode::kIndexOutOfRange);
  };
  const Extent start = Extent::tabulate(call.mesh(), uneven, checked_start).simplified(call.mesh());
  if (!x.dim(dim).cuts.empty()) return from_owner(x, dim, start.at(0), length.at(0));
  return dynamic_slice(as_varying(x, given.varying_axes()), {dim}, number(call.builder, start), length);
}

Object narrow(Call& call) {
  const ValueRef x = call.tensor("x");
  return part_of(call, x, call.dim("dim", x.ndim()), "start", call.count("length"));
}

Object select(Call& call) {
  const ValueRef x = call.tensor("x");
  const int dim = call.dim("dim", x.ndim());
  return squeeze(part_of(call, x, dim, "index", 1), {dim});
}

Object shape(Call& call) {
  const ValueRef x = call.tensor("x");
  if (call.has("dim")) return number(call.builder, x.dim(call.dim("dim", x.ndim())).whole);
  std::vector<Object> sizes;
  for (const Dim& dim : x.layout().dims) sizes.emplace_back(number(call.builder, dim.whole));
  return Object::list(std::move(sizes));
}

}  // namespace

ValueRef reshape(const ValueRef& x, const std::vector<Extent>& sizes) {
  const Mesh& mesh = x.builder().mesh();
  AxisSet uneven = 0;
  for (const Dim& dim : x.layout().dims) uneven |= dim.whole.axes();
  for (const Extent& size : sizes) uneven |= size.axes();
  const auto shapes = PerRank<Shape>::tabulate(mesh, uneven, [&](int rank) {
    for (const int axis : axes_in(x.layout().axes_where(Placement::kOn)))
      rank = mesh.with_index(rank, axis, x.placement(axis).index);
    return resolved_shape(x, sizes, rank, uneven != 0);
  });
  std::vector<Dim> dims;
  for (size_t e = 0; e < sizes.size(); ++e) {
    dims.emplace_back(Extent::tabulate(mesh, uneven, [&](int rank) { return shapes.at(rank)[e]; }).simplified(mesh));
  }
  for (int d = 0; d < x.ndim(); ++d) {
    if (!x.dim(d).cuts.empty()) move_sharding(x, d, shapes.at(0), dims);
  }
  return view(x, std::move(dims));
}

ValueRef flatten(const ValueRef& x) { return reshape(x, {-1}); }

ValueRef at_least_1d(const ValueRef& x) { return x.ndim() == 0 ? unsqueeze(x, 0) : x; }

ValueRef scalar_if(const ValueRef& given, const ValueRef& result) {
  return given.ndim() == 0 && result.dim(0).is_unit() ? squeeze(result, {0}) : result;
}

Family shape_family() {
  return {
      "Shapes",
      Family::kMaths,
      {
          {"reshape",
           "x, shape",
           "Gives the same elements in another shape, in which one size may be -1. No data moves between ranks, so "
           "each shard must still be a slice of one dimension of the new shape.",
           {"reshape(t, [10, 7])", "reshape(x, [5, 1, -1])", "reshape(x, [-1])"},
           [](Call& call) { return reshape(call.tensor("x"), call.extents("shape")); }},
          {"transpose",
           "x, a=-2, b=-1",
           "Swaps the dimensions a and b, which by default are the last two.",
           {"transpose(x)", "transpose(t, 0, 2)"},
           transpose},
          {"permute", "x, order", "Puts the dimensions in the given order.", {"permute(t, [2, 0, 1])"}, permute_dims},
          {"unsqueeze",
           "x, dim",
           "Inserts a dimension of size 1 at position dim.",
           {"unsqueeze(x, 1)", "unsqueeze(v, -1)"},
           [](Call& call) {
             const ValueRef x = call.tensor("x");
             return unsqueeze(x, call.dim("dim", x.ndim() + 1));
           }},
          {"squeeze",
           "x, dim=all",
           "Removes dimensions of size 1.",
           {"squeeze(unsqueeze(x, 0), 0)", "squeeze(x, 1)"},
           squeeze_dims},
          {"concat",
           "tensors, dim=0",
           "Concatenates a list of tensors along dim, which must not be sharded.",
           {"concat([x, y], dim=1)", "concat([x, k, unsqueeze(v, 0)])"},
           concat_list},
          {"stack",
           "tensors, dim=0",
           "Stacks a list of tensors along a new dimension.",
           {"stack([x, y])", "stack([x, y], dim=-1)"},
           stack},
          {"pad",
           "x, dim, before, after",
           "Adds zeros at the start and the end of dim, which must not be sharded. A negative count removes entries.",
           {"pad(x, 1, 2, 1)", "pad(t, 1, -1, 3)"},
           pad},
          {"narrow",
           "x, dim, start, length",
           "Takes `length` entries of dim, beginning at start. If dim is sharded and the entries lie within one shard, "
           "the result is on the rank that holds that shard.",
           {"narrow(x, 1, 1, 2)", "narrow(t, -1, -4, 4)"},
           narrow},
          {"select",
           "x, dim, index",
           "Takes one entry of dim and removes that dimension. If dim is sharded, the result is on the rank that holds "
           "the entry.",
           {"select(t, 0, 1)", "select(x, 1, -1)"},
           select},
          {"shape",
           "x, dim=all",
           "Gives the size of dim as a number, or all the sizes as a list. These are the sizes of the whole tensor, "
           "except in a per_rank block, where they are those of the local tensor.",
           {"x / shape(x, 0)"},
           shape},
      }};
}

}  // namespace spmdrun
