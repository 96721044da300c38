// One side of a comparison: a distributed value, assembled from its pieces.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/primitives/evaluation.h"

namespace spmdrun::verification {

using eval::Cell;
using eval::Cells;
using eval::Operands;
using eval::PerRankTensor;
using eval::Piece;
using eval::real_of;

struct Replica {
  std::vector<int> ranks;  // that hold its pieces
  Shape shape;
  eval::Piece cells;  // null for a rank that holds nothing
};

struct Comparand {
  bool is_real = true;
  bool by_piece = false;  // each entry is one rank's piece, and not a copy of the whole
  std::vector<Replica> replicas;

  bool exists() const { return !replicas.empty(); }
  // A single replica is broadcast, so it is compared with every replica of the other side.
  const Replica& at(size_t replica) const { return replicas[replicas.size() == 1 ? 0 : replica]; }
  // Whether a replica shares its storage with the one before it, and so need not be visited.
  bool repeats(size_t replica) const { return replica > 0 && at(replica).cells == at(replica - 1).cells; }
};

// The whole value, once for each index along its replicated and varying axes.
Comparand wholes_of(const eval::PerRankTensor& tensor, const Mesh& mesh, const Type& type);
inline Comparand wholes_of(const eval::PerRankTensor& tensor, const Graph& graph, ValueId value) {
  return wholes_of(tensor, graph.mesh, graph.type(value));
}
Comparand pieces_of(const eval::PerRankTensor& tensor, const Graph& graph, ValueId value);
inline Comparand one_replica(const Comparand& side, size_t replica) {
  return {.is_real = side.is_real, .replicas = {side.at(replica)}};
}
inline Comparand first_replica(const Comparand& side) { return one_replica(side, 0); }
// What each rank would hold of `whole` under the layout of `value`. It does not exist if that layout is partial, or has
// another shape.
Comparand cut_into_pieces(const Comparand& whole, const Graph& graph, ValueId value);
// Of the largest replica, or of all the pieces.
int64_t count_elements(const Comparand& side);

template <class Test>
bool all_elements(const Comparand& side, const Test& test) {
  return std::ranges::all_of(side.replicas, [&](const Replica& replica) {
    return !replica.cells || std::ranges::all_of(*replica.cells, [&](eval::Cell cell) {
      return test(eval::real_of(cell, side.is_real));
    });
  });
}
inline bool is_zero(const Comparand& side) {
  return all_elements(side, [](double value) { return value == 0; });
}

struct Distance {
  double finite = 0;  // the L2 norm of the difference, over the elements that are finite on both sides
  bool has_nan = false;
  double infinite_share = 0;  // the fraction of the elements that differ by an infinity
  bool shapes_differ = false;
};
// That of the worst replica, or of all the pieces together.
Distance distance(const Comparand& got, const Comparand& want);
// Relative to `scale`, or absolute if that is zero. An element that differs by an infinity counts as 100% wrong.
double relative_error(const Distance& off, double scale);
// The L2 norm of the finite elements.
double norm(const Comparand& side);

// |a - b|. It is never 0 for different integers, however large, and is 0 for equal infinities.
inline double gap_between(Cell a, bool a_is_real, Cell b, bool b_is_real) {
  const double x = eval::real_of(a, a_is_real);
  const double y = eval::real_of(b, b_is_real);
  if (!a_is_real && !b_is_real) return a.integer == b.integer ? 0 : std::max(1.0, std::fabs(x - y));
  return x == y ? 0 : std::fabs(x - y);
}
inline bool equal_or_both_nan(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }
bool same_shape(const Replica& a, const Replica& b);

}  // namespace spmdrun::verification
