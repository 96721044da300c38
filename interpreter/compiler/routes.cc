#include "interpreter/compiler/routes.h"

#include <algorithm>

namespace spmdrun {

Holders holders_of(const Layout& layout, AxisSet axes) {
  Holders holders(layout.placements.size(), kEveryIndex);
  for (const int axis : axes_in(layout.axes_where(Placement::kOn) & axes))
    holders[axis] = layout.placements[axis].index;
  return holders;
}

bool is_among(const Holders& holders, const Mesh& mesh, int rank) {
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    if (holders[axis] != kEveryIndex && holders[axis] != mesh.index(rank, axis)) return false;
  }
  return true;
}

AxisSet crossed_axes(const op::Collective& collective, const Layout& operand) {
  if (reduces(collective.kind) || collective.kind == CollectiveKind::kShift) return collective.axes;
  return collective.axes & ~operand.axes_where(Placement::kReplicated);
}

bool is_nested(const Mesh& mesh, const Layout& a, const Layout& b, AxisSet axes) {
  return std::equal(a.dims.begin(), a.dims.end(), b.dims.begin(), b.dims.end(), [&](const Dim& x, const Dim& y) {
    const std::vector<Cut>& fewer = (x.cuts.size() < y.cuts.size() ? x : y).cuts;
    const std::vector<Cut>& more = (x.cuts.size() < y.cuts.size() ? y : x).cuts;
    for (size_t i = 0; i < more.size(); ++i) {
      const bool is_shared = i < fewer.size();
      if (has_axis(axes, more[i].axis) == is_shared) return false;
      if (is_shared && (fewer[i].axis != more[i].axis || !fewer[i].size.equals(mesh, more[i].size))) return false;
    }
    return true;
  });
}

}  // namespace spmdrun
