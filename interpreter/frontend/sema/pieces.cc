#include "interpreter/frontend/sema/pieces.h"

#include <fmt/core.h>

#include <algorithm>

#include "placement/moves.h"

namespace spmdrun {
namespace {

// `[]` stands for an empty piece of any shape.
bool has_stated_shape(const std::optional<WrittenTensor>& piece) { return piece && piece->shape != Shape{0}; }

void check_holders(const Mesh& mesh, const WrittenPieces& pieces, const Layout& layout, const std::string& name,
                   Span span) {
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const std::optional<WrittenTensor>& piece = pieces[rank];
    if (layout.is_held_by(mesh, rank) == piece.has_value()) continue;
    refuse(ErrorCode::kBadInput, piece ? piece->span : span,
           fmt::format("rank {} {} of {}, which is {}", rank,
                       piece ? "should hold no part" : "needs an entry in the `pieces`", name,
                       layout.placement_text(mesh)),
           piece ? "say how the ranks' local tensors combine into one value, as in `placement: sharded(0)` or "
                   "`placement: partial`"
                 : "write [] for an empty local tensor");
  }
}

void check_replicas(const Mesh& mesh, const WrittenPieces& pieces, AxisSet replicated, const std::string& name) {
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const int first = mesh.member(rank, replicated, 0);
    const std::optional<WrittenTensor>& piece = pieces[rank];
    const std::optional<WrittenTensor>& model = pieces[first];
    if (rank == first || !piece || !model) continue;
    const auto is_same = [](const Scalar& a, const Scalar& b) {
      return a == b || (a.is_real() != b.is_real() && a.as_real() == b.as_real());
    };
    if (piece->shape == model->shape && std::ranges::equal(piece->values, model->values, is_same)) continue;
    refuse(ErrorCode::kBadInput, piece->span,
           fmt::format("ranks {} and {} are replicas of {}, but their local tensors differ", first, rank, name),
           "if each rank is meant to have its own tensor, write `placement: varying`");
  }
}

// An empty piece has the size of any other piece in the same block of that dimension, or else 0.
Extent sizes_along(const Mesh& mesh, const WrittenPieces& pieces, const Layout& layout, int dim) {
  AxisSet cutting = layout.axes_where(Placement::kVarying);
  for (int axis = 0; axis < mesh.axis_count(); ++axis)
    cutting |= layout.placements[axis] == Placement::sharded(dim) ? only_axis(axis) : 0;
  Shape of_block(mesh.group_size(cutting), 0);
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (has_stated_shape(pieces[rank])) of_block[mesh.index_in_group(rank, cutting)] = pieces[rank].value().shape[dim];
  }
  return Extent::tabulate(mesh, cutting, [&](int rank) { return of_block[mesh.index_in_group(rank, cutting)]; })
      .simplified(mesh);
}

[[noreturn]] void refuse_misfit(const WrittenTensor& piece, int rank, const std::string& name,
                                const std::string& placement) {
  refuse(ErrorCode::kPiecesDoNotFit, piece.span,
         fmt::format("rank {}'s local tensor has shape {}, which does not fit the others in {}, which is {}", rank,
                     to_string(piece.shape), name, placement),
         "local tensors may differ in size only along a dimension that is sharded");
}

// An empty tensor's type says little: torch.empty(0) is f32.
const StoredTensor& typical_piece(const StoredPieces& pieces) {
  const auto weight = [](const std::optional<StoredTensor>& piece) {
    return piece ? 1 + std::min<int64_t>(element_count(piece->shape), 1) : 0;
  };
  return std::ranges::max_element(pieces, {}, weight)->value();
}

}  // namespace

int ndim_of(const WrittenPieces& pieces) {
  size_t ndim = 0;
  for (const std::optional<WrittenTensor>& piece : pieces) ndim = std::max(ndim, piece ? piece->shape.size() : 0);
  return static_cast<int>(ndim);
}

Layout layout_of_pieces(const Mesh& mesh, const WrittenPieces& pieces, const Claims& placements,
                        const std::string& name, Span span) {
  const auto ndim = static_cast<size_t>(ndim_of(pieces));
  if (static_cast<int>(pieces.size()) != mesh.ranks()) {
    refuse(ErrorCode::kBadInput, span, fmt::format("`pieces` has {} entries for {} ranks", pieces.size(), mesh.ranks()),
           "give one entry for each rank; or use `shape` or `data`, which work with any mesh");
  }
  Layout layout = Layout::replicated(mesh, {});
  for (const auto& [axis, placement] : placements) layout.placements[axis] = placement;
  const std::string text = layout.placement_text(mesh);
  check_holders(mesh, pieces, layout, name, span);
  check_replicas(mesh, pieces, layout.axes_where(Placement::kReplicated), name);
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (has_stated_shape(pieces[rank]) && pieces[rank].value().shape.size() != ndim)
      refuse_misfit(pieces[rank].value(), rank, name, text);
  }
  for (size_t d = 0; d < ndim; ++d) layout.dims.emplace_back(sizes_along(mesh, pieces, layout, static_cast<int>(d)));
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const std::optional<WrittenTensor>& piece = pieces[rank];
    if (!piece) continue;
    const Shape shape = layout.local_shape(rank);
    if (has_stated_shape(piece) ? piece->shape != shape : element_count(shape) != 0)
      refuse_misfit(*piece, rank, name, text);
  }
  for (size_t i = placements.size(); i-- > 0;) {
    const auto& [axis, placement] = placements[i];
    // Each dimension's sizes vary only along its own axes, so the pieces fit.
    if (placement.kind == Placement::kSharded) layout = join_pieces(mesh, layout, axis, placement).value();
  }
  return layout;
}

DType dtype_of(const StoredPieces& pieces) { return typical_piece(pieces).dtype; }

WrittenPieces shapes_of(const StoredPieces& pieces) {
  const StoredTensor& model = typical_piece(pieces);
  WrittenPieces shapes;
  for (const std::optional<StoredTensor>& piece : pieces) {
    shapes.push_back(piece ? std::optional(WrittenTensor{piece->shape, {}, piece->span}) : std::nullopt);
    if (!piece || piece->dtype == model.dtype || element_count(piece->shape) == 0) continue;
    refuse(ErrorCode::kPiecesDoNotFit, piece->span,
           fmt::format("the tensor in {} is {}, but the one in {} is {}", model.path, name_of(model.dtype), piece->path,
                       name_of(piece->dtype)),
           "save every rank's tensor in the same type");
  }
  return shapes;
}

}  // namespace spmdrun
