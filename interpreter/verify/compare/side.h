// One side of a comparison: a value put together from its pieces.
#pragma once

#include <vector>

#include "interpreter/verify/plain/values.h"

namespace spmdrun::verification {

struct Replica {
  std::vector<int> ranks;  // that hold its pieces
  Shape shape;
  plain::Piece cells;  // null for a rank that holds nothing
};

struct Side {
  bool is_real = true;
  bool by_piece = false;  // each entry is one rank's piece, and not a copy of the whole
  std::vector<Replica> replicas;

  // A side with one replica stands against all of the other's.
  const Replica& facing(size_t replica) const { return replicas[replicas.size() == 1 ? 0 : replica]; }
};

// The whole value, once for each index along its replicated and varying axes.
Side wholes_of(const plain::PerRankTensor& spread, const Graph& graph, ValueId value);
Side pieces_of(const plain::PerRankTensor& spread, const Graph& graph, ValueId value);
Side first_replica(const Side& side);
// What each rank would hold of `whole` under the layout of `value`. No replicas if it is partial, or of another shape.
Side cut_into_pieces(const Side& whole, const Graph& graph, ValueId value);
// Of one replica, or of all the pieces.
int64_t count_elements(const Side& side);
bool is_zero(const Side& side);

struct Distance {
  double finite = 0;  // the norm of the difference, over the elements that are finite on both sides
  bool has_nan = false;
  double infinite_share = 0;  // of the elements, those that differ by an infinity
  bool shapes_differ = false;
};
// That of the worst replica, or of all the pieces together.
Distance distance(const Side& got, const Side& want);
// Relative to `scale`, or absolute if that is zero. An element that differs by an infinity counts as wholly wrong.
double relative_error(const Distance& off, double scale);
// Over the finite elements.
double norm(const Side& side);

// Never 0 for different integers, however large, and 0 for equal infinities.
double gap_between(plain::Cell a, bool a_is_real, plain::Cell b, bool b_is_real);
bool same_shape(const Replica& a, const Replica& b);

}  // namespace spmdrun::verification
