#include "placement/layout.h"

#include <algorithm>
#include <functional>

namespace spmdrun {

AxisSet Dim::cut_axes() const {
  AxisSet axes = 0;
  for (const Cut& cut : cuts) axes |= only_axis(cut.axis);
  return axes;
}

Dim Dim::cut_evenly(const Mesh& mesh, int axis) const {
  const Extent sizes = Extent::tabulate(mesh, local().axes() | only_axis(axis), [&](int rank) {
    const int64_t length = local().at(rank);
    const int64_t block = (length + mesh.size(axis) - 1) / mesh.size(axis);
    return std::clamp<int64_t>(length - block * mesh.index(rank, axis), 0, block);
  });
  return cut_into(mesh, axis, sizes);
}

Dim Dim::cut_into(const Mesh& mesh, int axis, const Extent& sizes) const {
  // Indices along an axis are visited in rising order, so one running total for each line of ranks is enough.
  const AxisSet others = sizes.axes() & ~only_axis(axis);
  std::vector<int64_t> totals(mesh.group_size(others), 0);
  const Extent within = Extent::tabulate(mesh, others | only_axis(axis), [&](int rank) {
    int64_t& total = totals[mesh.index_in_group(rank, others)];
    total += sizes.at(rank);
    return total - sizes.at(rank);
  });
  Dim result = *this;
  result.cuts.push_back({axis, sizes.simplified(mesh), combine(mesh, offset(), within, std::plus<>())});
  return result;
}

Dim Dim::prefix(size_t count) const {
  Dim result = *this;
  result.cuts.resize(count);
  return result;
}

bool Dim::equals(const Mesh& mesh, const Dim& other) const {
  return whole.equals(mesh, other.whole) &&
         std::equal(cuts.begin(), cuts.end(), other.cuts.begin(), other.cuts.end(),
                    [&](const Cut& a, const Cut& b) { return a.axis == b.axis && a.size.equals(mesh, b.size); });
}

Layout Layout::replicated(const Mesh& mesh, const Shape& shape) {
  return {{shape.begin(), shape.end()}, std::vector<Placement>(mesh.axis_count())};
}

AxisSet Layout::axes_where(Placement::Kind kind) const {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < placements.size(); ++axis) {
    if (placements[axis].kind == kind) axes |= only_axis(static_cast<int>(axis));
  }
  return axes;
}

void Layout::renumber() {
  for (int d = 0; d < ndim(); ++d) {
    for (const Cut& cut : dims[d].cuts) placements[cut.axis] = Placement::sharded(d);
  }
}

bool Layout::is_held_by(const Mesh& mesh, int rank) const {
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    if (placements[axis].kind == Placement::kOn && placements[axis].index != mesh.index(rank, axis)) return false;
  }
  return ranks.contains(rank);
}

RankSet Layout::holders(const Mesh& mesh) const {
  const AxisSet axes = axes_where(Placement::kOn);
  if (axes == 0) return ranks;
  return RankSet::where(mesh, axes | ranks.axes(), [&](int rank) { return is_held_by(mesh, rank); });
}

AxisSet Layout::uneven_axes() const {
  AxisSet axes = 0;
  for (const Dim& dim : dims) axes |= dim.local().axes();
  return axes;
}

Shape Layout::local_shape(int rank) const {
  Shape shape(dims.size());
  for (size_t d = 0; d < dims.size(); ++d) shape[d] = dims[d].local().at(rank);
  return shape;
}

Shape Layout::whole_shape(int rank) const {
  Shape shape(dims.size());
  for (size_t d = 0; d < dims.size(); ++d) shape[d] = dims[d].whole.at(rank);
  return shape;
}

Box Layout::box(int rank) const {
  Box box{Shape(dims.size(), 0), local_shape(rank)};
  for (size_t d = 0; d < dims.size(); ++d) {
    if (!dims[d].cuts.empty()) box.offset[d] = dims[d].cuts.back().offset.at(rank);
  }
  return box;
}

Layout Layout::as_pieces() const {
  Layout result{{}, placements, ranks};
  for (const Dim& dim : dims) result.dims.emplace_back(dim.local());
  for (Placement& placement : result.placements) {
    if (placement.kind == Placement::kSharded || placement.kind == Placement::kPartial)
      placement = Placement::varying();
  }
  return result;
}

Layout Layout::only_on(const Mesh& mesh, int axis, int holder) const {
  Layout result = *this;
  result.placements[axis] = Placement::on(holder);
  for (Dim& dim : result.dims) {
    if (!dim.cuts.empty() && dim.cuts.back().axis == axis) dim = Dim(dim.local());
    dim.whole = dim.whole.fixed(mesh, axis, holder).simplified(mesh);
    for (Cut& cut : dim.cuts) {
      cut.size = cut.size.fixed(mesh, axis, holder);
      cut.offset = cut.offset.fixed(mesh, axis, holder);
    }
  }
  return result;
}

Layout Layout::restricted_to(const Mesh& mesh, const RankSet& some) const {
  Layout result = *this;
  result.ranks = some;
  if ((some.axes() & axes_where(Placement::kSharded)) != 0) return result;
  for (Dim& dim : result.dims) {
    dim.whole = some.project(mesh, dim.whole);
    for (Cut& cut : dim.cuts) cut = {cut.axis, some.project(mesh, cut.size), some.project(mesh, cut.offset)};
  }
  return result;
}

bool Layout::equals(const Mesh& mesh, const Layout& other) const {
  return placements == other.placements && ranks == other.ranks &&
         std::equal(dims.begin(), dims.end(), other.dims.begin(), other.dims.end(),
                    [&](const Dim& a, const Dim& b) { return a.equals(mesh, b); });
}

std::string Layout::shape_text() const {
  std::string text = "[";
  for (size_t d = 0; d < dims.size(); ++d) {
    const auto [least, most] = std::ranges::minmax(dims[d].whole.entries());
    text += (d > 0 ? ", " : "") + std::to_string(least) + (least == most ? "" : ".." + std::to_string(most));
  }
  return text + "]";
}

std::string Layout::placement_text(const Mesh& mesh) const {
  if (std::ranges::all_of(placements, [&](Placement p) { return p == placements[0]; })) {
    return placements[0].to_string();
  }
  std::string text = "{";
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    text += (axis > 0 ? ", " : "") + mesh.name(axis) + ": " + placements[axis].to_string();
  }
  return text + "}";
}

}  // namespace spmdrun
