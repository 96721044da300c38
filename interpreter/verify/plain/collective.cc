#include <algorithm>

#include "interpreter/verify/plain/compute.h"

namespace spmdrun::plain {
namespace {

bool same_box(const Box& a, const Box& b) { return a.offset == b.offset && a.size == b.size; }

// One operand of a collective, and its result.
struct Move {
  const op::Collective& collective;
  const Mesh& mesh;
  const PerRankTensor& operand;
  const Layout& from;
  const Type& to;

  struct Source {
    const Piece& piece;
    Box box;
  };

  Piece receive(const std::vector<Source>& sources, const Box& box) const {
    if (sources.size() == 1 && same_box(sources[0].box, box)) return sources[0].piece;
    const bool is_reduction = reduces(collective.kind);
    const Fold fold{collective.op, to.dtype};
    Cells cells(element_count(box.size), is_reduction ? fold.identity() : Cell{});
    for (const Source& source : sources) {
      if (cells.empty() || source.piece->empty()) continue;
      if (is_reduction) {
        fold.add_overlap(*source.piece, source.box, cells, box);
      } else {
        copy_overlap(*source.piece, source.box, cells, box);
      }
    }
    return share(std::move(cells));
  }

  void within(const std::vector<int>& group, PerRankTensor& result) const {
    std::vector<Source> sources;
    for (const int rank : group) {
      if (operand[rank]) sources.push_back({operand[rank], from.box(rank)});
    }
    Piece latest;
    Box latest_box;
    for (const int rank : group) {
      if (!to.layout.is_held_by(mesh, rank)) continue;
      if (Box box = to.layout.box(rank); !latest || !same_box(box, latest_box)) {
        latest = receive(sources, box);
        latest_box = std::move(box);
      }
      result[rank] = latest;
    }
  }

  PerRankTensor shifted() const {
    PerRankTensor result(mesh.ranks());
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      if (!to.layout.is_held_by(mesh, rank)) continue;
      const auto source = static_cast<int>(collective.source.at(rank));
      if (source >= 0) result[rank] = operand[mesh.member(rank, collective.axes, source)];
      if (!result[rank]) result[rank] = share(Cells(element_count(to.layout.local_shape(rank))));
    }
    return result;
  }

  PerRankTensor result() const {
    if (collective.kind == CollectiveKind::kShift) return shifted();
    // Along an axis on which the operand is replicated, a move takes the receiver's own replica.
    const AxisSet axes = collective.axes & ~(reduces(collective.kind) ? 0 : from.axes_where(Placement::kReplicated));
    PerRankTensor spread(mesh.ranks());
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      if (mesh.index_in_group(rank, axes) == 0) within(mesh.group(rank, axes), spread);
    }
    return spread;
  }
};

}  // namespace

std::vector<PerRankTensor> compute_collective(const Graph& graph, const Instruction& instruction,
                                              const Operands& operands) {
  const auto& collective = std::get<op::Collective>(instruction.op);
  std::vector<PerRankTensor> results;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Move move{collective, graph.mesh, *operands[i], graph.layout(instruction.operands[i]),
                    graph.type(instruction.results[i])};
    results.push_back(move.result());
  }
  return results;
}

}  // namespace spmdrun::plain
