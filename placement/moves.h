// The layouts that communication leads to.
#pragma once

#include <optional>

#include "placement/layout.h"

namespace spmdrun {

// With `placement` along each of `axes`, which cut nothing.
Layout with_placement(Layout layout, AxisSet axes, Placement placement);

// Held only by the member at `index` of each group over `axes`.
Layout on_member(const Mesh& mesh, Layout layout, AxisSet axes, int index);

// With dimension `dim` cut evenly by each of `axes`, in mesh order.
Layout cut_evenly(const Mesh& mesh, Layout layout, AxisSet axes, int dim);
// Likewise, into one given size for each member of the group.
Layout cut_into(const Mesh& mesh, Layout layout, AxisSet axes, int dim, const Shape& sizes);

// Without the cuts along `axes`, and replicated there. Nothing if a later cut is along another axis.
std::optional<Layout> without_cuts(Layout layout, AxisSet axes);

// What pieces become when each rank gets that of the member `source` of its group, or keeps its own sizes for -1.
Layout shifted_layout(const Mesh& mesh, Layout pieces, AxisSet axes, const Extent& source);

// Says of pieces that are varying along `axis` that they are replicated, partial or sharded there. A sharding becomes
// its dimension's first cut. Nothing if the pieces' sizes do not allow it.
std::optional<Layout> join_pieces(const Mesh& mesh, Layout pieces, int axis, Placement placement);

}  // namespace spmdrun
