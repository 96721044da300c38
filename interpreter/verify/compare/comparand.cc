#include "interpreter/verify/compare/comparand.h"

#include <cmath>

#include "support/thread_pool.h"

namespace spmdrun::verification {
namespace {

// Joins the shards of the group that `rank` is in.
Piece join_shards(const PerRankTensor& tensor, const Mesh& mesh, const Layout& layout, int rank) {
  const AxisSet sharded = layout.axes_where(Placement::kSharded);
  if (mesh.group_size(sharded) == 1) return tensor[rank];
  const Box whole{Shape(layout.ndim(), 0), layout.whole_shape(rank)};
  Cells cells(element_count(whole.size));
  for (const int member : mesh.group(rank, sharded))
    eval::copy_overlap(*tensor[member], layout.box(member), cells, whole);
  return eval::share(std::move(cells));
}

// The whole value that a rank's piece belongs to: its shards joined, and its terms reduced over the `partial` axes.
Piece assemble_whole(const PerRankTensor& tensor, const Mesh& mesh, const Type& type, int rank, AxisSet partial) {
  if (mesh.group_size(partial) == 1) return join_shards(tensor, mesh, type.layout, rank);
  const int axis = axes_in(partial).front();
  const eval::Fold fold{type.layout.placements[axis].op, type.dtype};
  Cells total(element_count(type.layout.whole_shape(rank)), fold.identity());
  for (const int member : mesh.group(rank, only_axis(axis))) {
    const Piece term = assemble_whole(tensor, mesh, type, member, partial & ~only_axis(axis));
    for (size_t i = 0; i < total.size(); ++i) fold.add(total[i], (*term)[i]);
  }
  return eval::share(std::move(total));
}

// A sum of squares. Those outside 1e-280 to 1e280 could underflow or overflow in f64, and go into a long double.
class SquareSum {
 public:
  void add(double value) {
    const double size = std::fabs(value);
    if (size < 1e140 && (size > 1e-140 || size == 0)) {
      ordinary_ += size * size;
    } else if (std::isfinite(size)) {
      extreme_ += static_cast<long double>(size) * size;
    }
  }
  void add(const SquareSum& other) {
    ordinary_ += other.ordinary_;
    extreme_ += other.extreme_;
  }
  double root() const { return static_cast<double>(std::sqrt(extreme_ + ordinary_)); }

 private:
  double ordinary_ = 0;
  long double extreme_ = 0;
};

// Of some values: the squares of the finite ones, and how many are not.
struct Tally {
  SquareSum squares;
  int64_t infinities = 0;
  bool has_nan = false;
};

// The blocks are fixed, so the number of cores changes no result.
template <class Value>
Tally tally_of(int64_t count, const Value& value) {
  std::vector<Tally> blocks((count + eval::kCellsPerThread - 1) / eval::kCellsPerThread);
  parallel_for(std::ssize(blocks), 1, [&](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block) {
      Tally tally;
      for (int64_t i = block * eval::kCellsPerThread, end = std::min(count, i + eval::kCellsPerThread); i < end; ++i) {
        const double x = value(i);
        tally.has_nan |= std::isnan(x);
        tally.infinities += std::isinf(x) ? 1 : 0;
        tally.squares.add(x);
      }
      blocks[block] = tally;
    }
  });
  Tally total;
  for (const Tally& block : blocks) {
    total.squares.add(block.squares);
    total.infinities += block.infinities;
    total.has_nan |= block.has_nan;
  }
  return total;
}

}  // namespace

Comparand wholes_of(const PerRankTensor& tensor, const Mesh& mesh, const Type& type) {
  const AxisSet partial = type.layout.axes_where(Placement::kPartial);
  const AxisSet parts = partial | type.layout.axes_where(Placement::kSharded);
  Comparand side{is_float(type.dtype)};
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!tensor[rank] || mesh.index_in_group(rank, parts) != 0) continue;
    Replica replica{mesh.group(rank, parts), type.layout.whole_shape(rank)};
    if (!side.replicas.empty()) {
      const Replica& last = side.replicas.back();
      const auto same_piece = [&](int a, int b) { return tensor[a] == tensor[b]; };
      if (std::ranges::equal(last.ranks, replica.ranks, same_piece)) replica.cells = last.cells;
    }
    if (!replica.cells) replica.cells = assemble_whole(tensor, mesh, type, rank, partial);
    side.replicas.push_back(std::move(replica));
  }
  return side;
}

Comparand pieces_of(const PerRankTensor& tensor, const Graph& graph, ValueId value) {
  Comparand side{.is_real = is_float(graph.type(value).dtype), .by_piece = true};
  for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
    side.replicas.push_back({{rank}, tensor[rank] ? graph.layout(value).local_shape(rank) : Shape(), tensor[rank]});
  }
  return side;
}

Comparand cut_into_pieces(const Comparand& whole, const Graph& graph, ValueId value) {
  const Layout& layout = graph.layout(value);
  if (layout.axes_where(Placement::kPartial) != 0) return {};
  const Replica& all = whole.replicas[0];
  Comparand side{.is_real = whole.is_real, .by_piece = true};
  for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
    Replica& piece = side.replicas.emplace_back(Replica{{rank}});
    if (!layout.is_held_by(graph.mesh, rank)) continue;
    if (layout.whole_shape(rank) != all.shape) return {};
    const Box box = layout.box(rank);
    piece.shape = box.size;
    const eval::Path path = eval::path_within({Shape(all.shape.size(), 0), all.shape}, box.offset);
    piece.cells = box.size == all.shape ? all.cells : eval::share(eval::collect(*all.cells, path, box.size));
  }
  return side;
}

int64_t count_elements(const Comparand& side) {
  int64_t count = 0;
  for (const Replica& replica : side.replicas) {
    const int64_t own = replica.cells ? std::ssize(*replica.cells) : 0;
    count = side.by_piece ? count + own : std::max(count, own);
  }
  return count;
}

bool same_shape(const Replica& a, const Replica& b) {
  if (!a.cells || !b.cells) return !a.cells && !b.cells;
  // A program writes any empty tensor as [].
  return a.shape == b.shape || (a.cells->empty() && b.shape == Shape{0} && b.ranks.empty());
}

Distance distance(const Comparand& got, const Comparand& want) {
  Distance result;
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    const Replica& a = got.replicas[r];
    const Replica& b = want.at(r);
    if (!same_shape(a, b)) return {.shapes_differ = true};
    if (!a.cells || (!got.by_piece && !want.by_piece && got.repeats(r) && want.repeats(r))) continue;
    const auto [sum, infinities, has_nan] = tally_of(std::ssize(*a.cells), [&](int64_t i) {
      return gap_between((*a.cells)[i], got.is_real, (*b.cells)[i], want.is_real);
    });
    result.has_nan |= has_nan;
    if (infinities > 0) {
      result.infinite_share =
          std::max(result.infinite_share, static_cast<double>(infinities) / static_cast<double>(a.cells->size()));
    }
    result.finite = got.by_piece ? std::hypot(result.finite, sum.root()) : std::max(result.finite, sum.root());
  }
  return result;
}

double relative_error(const Distance& off, double scale) {
  constexpr double kLargest = 1e300;  // keeps a reported error finite
  if (off.shapes_differ || off.has_nan) return NAN;
  return std::min(std::hypot(off.finite / (scale > 0 ? scale : 1), std::sqrt(off.infinite_share)), kLargest);
}

double norm(const Comparand& side) {
  double result = 0;
  for (size_t r = 0; r < side.replicas.size(); ++r) {
    if (!side.replicas[r].cells || (!side.by_piece && side.repeats(r))) continue;
    const Cells& cells = *side.replicas[r].cells;
    const SquareSum sum =
        tally_of(std::ssize(cells), [&](int64_t i) { return real_of(cells[i], side.is_real); }).squares;
    result = side.by_piece ? std::hypot(result, sum.root()) : std::max(result, sum.root());
  }
  return result;
}

}  // namespace spmdrun::verification
