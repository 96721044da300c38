#include "placement/moves.h"

#include <utility>

namespace spmdrun {
namespace {

bool varies_along(const Dim& dim, int axis) {
  AxisSet axes = dim.whole.axes();
  for (const Cut& cut : dim.cuts) axes |= cut.size.axes();
  return has_axis(axes, axis);
}

// The total of `sizes` along `axes`.
Extent total_along(const Mesh& mesh, const Extent& sizes, AxisSet axes) {
  const auto total = [&](int rank) {
    int64_t sum = 0;
    for (const int member : mesh.group(rank, axes)) sum += sizes.at(member);
    return sum;
  };
  return Extent::tabulate(mesh, sizes.axes() & ~axes, total).simplified(mesh);
}

}  // namespace

Layout with_placement(Layout layout, AxisSet axes, Placement placement) {
  for (const int axis : axes_in(axes)) layout.placements[axis] = placement;
  return layout;
}

Layout on_member(const Mesh& mesh, Layout layout, AxisSet axes, int index) {
  const int rank = mesh.member(0, axes, index);
  for (const int axis : axes_in(axes)) layout = layout.only_on(mesh, axis, mesh.index(rank, axis));
  return layout;
}

Layout cut_evenly(const Mesh& mesh, Layout layout, AxisSet axes, int dim) {
  for (const int axis : axes_in(axes)) layout.dims[dim] = layout.dims[dim].cut_evenly(mesh, axis);
  layout.renumber();
  return layout;
}

Layout cut_into(const Mesh& mesh, Layout layout, AxisSet axes, int dim, const Shape& sizes) {
  const Extent finest = Extent::tabulate(mesh, axes, [&](int rank) { return sizes[mesh.index_in_group(rank, axes)]; });
  AxisSet later = axes;
  for (const int axis : axes_in(axes)) {
    later &= ~only_axis(axis);
    layout.dims[dim] = layout.dims[dim].cut_into(mesh, axis, total_along(mesh, finest, later));
  }
  layout.renumber();
  return layout;
}

std::optional<Layout> without_cuts(Layout layout, AxisSet axes) {
  for (Dim& dim : layout.dims) {
    while (!dim.cuts.empty() && has_axis(axes, dim.cuts.back().axis)) dim.cuts.pop_back();
    if ((dim.cut_axes() & axes) != 0) return std::nullopt;
  }
  return with_placement(std::move(layout), axes, Placement::replicated());
}

Layout shifted_layout(const Mesh& mesh, Layout pieces, AxisSet axes, const Extent& source) {
  for (Dim& dim : pieces.dims) {
    const auto received = [&](int rank) {
      return dim.whole.at(source.at(rank) < 0 ? rank : mesh.member(rank, axes, static_cast<int>(source.at(rank))));
    };
    if ((dim.whole.axes() & axes) != 0)
      dim = Extent::tabulate(mesh, dim.whole.axes() | source.axes(), received).simplified(mesh);
  }
  return pieces;
}

std::optional<Layout> join_pieces(const Mesh& mesh, Layout pieces, int axis, Placement placement) {
  const bool is_sharded = placement.kind == Placement::kSharded;
  for (int d = 0; d < pieces.ndim(); ++d) {
    if (!(is_sharded && d == placement.index) && varies_along(pieces.dims[d], axis)) return std::nullopt;
  }
  pieces.placements[axis] = placement;
  if (!is_sharded) return pieces;
  const Dim block = pieces.dims[placement.index];
  Dim whole = Dim(total_along(mesh, block.whole, only_axis(axis))).cut_into(mesh, axis, block.whole);
  for (const Cut& cut : block.cuts) whole = whole.cut_into(mesh, cut.axis, cut.size);
  pieces.dims[placement.index] = std::move(whole);
  return pieces;
}

}  // namespace spmdrun
