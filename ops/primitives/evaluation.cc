#include "ops/primitives/evaluation.h"

#include <algorithm>
#include <map>

#include "ops/ir/arithmetic.h"

namespace spmdrun::eval {

Cells to_cells(const HostTensor& tensor) {
  const DType dtype = tensor.dtype;
  const void* data = tensor.bytes.data();
  Cells cells(tensor.bytes.size() / byte_size(dtype));
  const auto count = static_cast<int64_t>(cells.size());
  if (is_float(dtype)) {
    for (int64_t i = 0; i < count; ++i) cells[i].real = load_element<double>(dtype, data, i);
  } else {
    for (int64_t i = 0; i < count; ++i) cells[i].integer = load_element<int64_t>(dtype, data, i);
  }
  return cells;
}

PerRankTensor to_per_rank(const Pieces& pieces, const Layout& layout, const Mesh& mesh) {
  PerRankTensor value(pieces.size());
  const std::vector<int> replicated = axes_in(layout.axes_where(Placement::kReplicated));
  for (int rank = 0; rank < static_cast<int>(pieces.size()); ++rank) {
    const std::optional<HostTensor>& piece = pieces[rank];
    if (!piece) continue;
    for (const int axis : replicated) {
      const int twin = mesh.with_index(rank, axis, 0);
      const std::optional<HostTensor>& other = pieces[twin];
      if (twin != rank && other && other->bytes == piece->bytes) value[rank] = value[twin];
      if (value[rank]) break;
    }
    if (!value[rank]) value[rank] = share(to_cells(*piece));
  }
  return value;
}

HostTensor to_tensor(const Cells& cells, DType dtype, Shape shape) {
  HostTensor tensor = HostTensor::zeros(is_float(dtype) ? DType::kF64 : dtype, std::move(shape));
  for (int64_t i = 0; i < static_cast<int64_t>(cells.size()); ++i) {
    if (is_float(dtype)) {
      store_element(DType::kF64, tensor.bytes.data(), i, cells[i].real);
    } else {
      store_element(dtype, tensor.bytes.data(), i, cells[i].integer);
    }
  }
  return tensor;
}

double rounded(DType dtype, double value) { return is_float(dtype) ? as_stored(dtype, value) : value; }

int64_t wrapped(DType dtype, int64_t value) { return is_float(dtype) ? value : as_stored(dtype, value); }

int64_t truncated(DType dtype, double value) {
  return dtype == DType::kBool ? int64_t{value != 0} : wrapped(dtype, convert<int64_t>(value));
}

int find_twin(const Mesh& mesh, const Layout& result, const Operands& operands, int rank) {
  for (int axis = 0; axis < static_cast<int>(result.placements.size()); ++axis) {
    if (result.placements[axis].kind != Placement::kReplicated) continue;
    const int twin = mesh.with_index(rank, axis, 0);
    const auto is_shared = [&](const PerRankTensor* operand) { return (*operand)[twin] == (*operand)[rank]; };
    if (twin != rank && std::ranges::all_of(operands, is_shared)) return twin;
  }
  return -1;
}

PerRankTensor on_each_rank(const Mesh& mesh, const Type& type, const Operands& operands,
                           const std::function<Cells(int rank)>& make) {
  PerRankTensor result(mesh.ranks());
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!type.is_number && !type.layout.is_held_by(mesh, rank)) continue;
    const int twin = find_twin(mesh, type.layout, operands, rank);
    result[rank] = twin >= 0 ? result[twin] : share(make(rank));
  }
  return result;
}

PerRankTensor changed(const PerRankTensor& value, const std::function<void(Cells& cells, int rank)>& change) {
  PerRankTensor result(value.size());
  std::map<const Cells*, Piece> done;
  for (int rank = 0; rank < std::ssize(value); ++rank) {
    if (!value[rank]) continue;
    Piece& piece = done[value[rank].get()];
    if (!piece) {
      Cells cells = *value[rank];
      change(cells, rank);
      piece = share(std::move(cells));
    }
    result[rank] = piece;
  }
  return result;
}

Path path_within(const Box& buffer, const Shape& corner) {
  Path path{row_major_strides(buffer.size)};
  for (size_t d = 0; d < corner.size(); ++d) path.start += (corner[d] - buffer.offset[d]) * path.strides[d];
  return path;
}

Path broadcast_path(const Shape& from, size_t ndim) {
  Path path{row_major_strides(from)};
  for (size_t d = 0; d < from.size(); ++d) {
    if (from[d] == 1) path.strides[d] = 0;
  }
  path.strides.insert(path.strides.begin(), ndim - from.size(), 0);
  return path;
}

Cells collect(const Cells& from, const Path& path, const Shape& shape) {
  Cells to(element_count(shape));
  walk(shape, path, Path{row_major_strides(shape)}, [&](int64_t i, int64_t j) { to[j] = from[i]; });
  return to;
}

void copy_overlap(const Cells& from, const Box& from_box, Cells& to, const Box& to_box) {
  walk_overlap(from_box, to_box, [&](int64_t i, int64_t j) { to[j] = from[i]; });
}

Cell Fold::identity() const {
  if (is_float(dtype)) return {.real = identity_of<double>(op, dtype)};
  return {.integer = identity_of<int64_t>(op, dtype)};
}

void Fold::add(Cell& total, Cell term) const {
  if (!is_float(dtype)) {
    total.integer = wrapped(dtype, apply(formula_of(op), total.integer, term.integer));
  } else if (op == ReduceOp::kSum) {
    total.real += term.real;
  } else {
    total.real = apply(op == ReduceOp::kMax ? ElementwiseOp::kMaximum : ElementwiseOp::kMinimum, total.real, term.real);
  }
}

ElementwiseOperand::ElementwiseOperand(const Work& work, size_t operand, DType as) {
  const bool as_real = is_float(as);
  if (operand >= work.operands.size()) return;
  const Cells* cells = &work.cells(operand);
  if (is_float(work.dtype(operand)) != as_real) {
    own_ = *cells;
    for (Cell& cell : own_) {
      cell = as_real ? Cell{.real = static_cast<double>(cell.integer)} : Cell{.integer = convert<int64_t>(cell.real)};
    }
    cells = &own_;
  }
  if (cells->size() != 1) {
    step_ = 1;
    if (const Shape shape = work.result_shape(); std::ssize(*cells) != element_count(shape)) {
      own_ = collect(*cells, broadcast_path(work.shape(operand), shape.size()), shape);
      cells = &own_;
    }
  }
  data_ = cells->data();
}

}  // namespace spmdrun::eval
