// Which reshapes keep every rank's piece a block.
#include <fmt/core.h>

#include <algorithm>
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
  const auto unknown = std::find(shape.begin(), shape.end(), -1);
  if (unknown != shape.end()) *unknown = 1;
  if (bound < 0x1p62 && std::all_of(shape.begin(), shape.end(), [](int64_t size) { return size >= 0; })) {
    const int64_t rest = element_count(shape);
    if (unknown != shape.end() && rest != 0) *unknown = element_count(have) / rest;
    if (element_count(shape) == element_count(have) && (unknown == shape.end() || rest != 0)) return shape;
  }
  DiagnosticBuilder(x.builder(), ErrorCode::kShapeMismatch,
                    fmt::format("{} has shape {}{}, which cannot become {}", text_of(x), to_string(have),
                                names_rank ? fmt::format(" on rank {}", rank) : "", wanted))
      .help(fmt::format("the sizes must multiply to {}, and one of them may be -1", element_count(have)))
      .raise();
}

std::optional<Dim> moved_cuts(const Mesh& mesh, const Dim& from, int64_t inner_before, int64_t size,
                              int64_t inner_after) {
  Dim to = size;
  for (const Cut& cut : from.cuts) {
    const auto sizes = cut.size.entries();
    if (std::any_of(sizes.begin(), sizes.end(), [&](int64_t block) { return block * inner_before % inner_after != 0; }))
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
  DiagnosticBuilder(x.builder(), ErrorCode::kReshapeSplitsBlocks,
                    fmt::format("{}, and its pieces are not blocks of shape {}", describe(x, axis), to_string(after)))
      .because(
          target < 0
              ? "the sharded dimension is merged into an earlier one, so a rank's entries would be scattered through it"
              : fmt::format("a block ends partway through an entry of dimension {}", target))
      .trace(x, axis)
      .remedy_by_replicating("gather first", x, x.dim(d).cut_axes())
      .or_else(target < 0 ? "transpose the sharded dimension to the front" : "choose sizes that the ranks divide")
      .raise();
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

}  // namespace spmdrun
