#pragma once

#include <string>
#include <vector>

#include "placement/mesh.h"
#include "placement/per_rank.h"
#include "placement/placement.h"
#include "placement/rank_set.h"
#include "placement/shape.h"

namespace spmdrun {

// The blocks that one mesh axis makes of a dimension, or of the blocks of an earlier cut.
struct Cut {
  int axis = 0;
  Extent size;
  Extent offset;  // from the start of the whole dimension
};

struct Dim {
  Extent whole;  // differs between ranks only along axes on which the value is varying
  std::vector<Cut> cuts;

  Dim() = default;
  Dim(Extent size) : whole(std::move(size)) {}  // NOLINT(google-explicit-constructor): most are not cut
  Dim(int64_t size) : whole(size) {}            // NOLINT(google-explicit-constructor)

  const Extent& local() const { return cuts.empty() ? whole : cuts.back().size; }
  Extent offset() const { return cuts.empty() ? Extent(0) : cuts.back().offset; }
  AxisSet cut_axes() const;
  // Of size 1 and not cut, so it broadcasts.
  bool is_unit() const { return cuts.empty() && whole.axes() == 0 && whole.at(0) == 1; }

  // Cuts each block into blocks of ceil(n / N) entries, until n runs out.
  Dim cut_evenly(const Mesh& mesh, int axis) const;
  // Cuts each block into blocks of the given sizes, which must add up to it.
  Dim cut_into(const Mesh& mesh, int axis, const Extent& sizes) const;
  // Its first `count` cuts.
  Dim prefix(size_t count) const;

  bool equals(const Mesh& mesh, const Dim& other) const;
};

// A shape, and how it lies on the mesh. An axis is sharded(d) exactly when it is among the cuts of dimension d.
struct Layout {
  std::vector<Dim> dims;
  std::vector<Placement> placements;  // one for each mesh axis
  // Of a value that only some ranks compute, as under `if: rank() == 0`. The placements then speak only of those.
  RankSet ranks;

  static Layout replicated(const Mesh& mesh, const Shape& shape);

  int ndim() const { return static_cast<int>(dims.size()); }
  AxisSet axes_where(Placement::Kind kind) const;
  // Makes the placements follow the cuts, after dimensions have been moved.
  void renumber();

  bool is_held_by(const Mesh& mesh, int rank) const;
  // All for which that is true.
  RankSet holders(const Mesh& mesh) const;
  // The axes along which the sizes of pieces differ.
  AxisSet uneven_axes() const;
  Shape local_shape(int rank) const;
  Shape whole_shape(int rank = 0) const;
  // Where the rank's piece lies in the whole.
  Box box(int rank) const;

  // Each piece seen as a tensor of its own: sharded and partial axes become varying.
  Layout as_pieces() const;
  // What is left when only index `holder` along `axis` keeps its piece. That axis must be the last cut, if it cuts.
  Layout only_on(const Mesh& mesh, int axis, int holder) const;

  // As only `some` have it: see RankSet::project(). Blocks that are cut among them and others keep their sizes.
  Layout restricted_to(const Mesh& mesh, const RankSet& some) const;

  bool equals(const Mesh& mesh, const Layout& other) const;
  // "[4, 6]"; a size that differs between ranks reads "1..3".
  std::string shape_text() const;
  // "partial", or "{dp: sharded(0), tp: partial}" where the axes differ.
  std::string placement_text(const Mesh& mesh) const;
};

}  // namespace spmdrun
