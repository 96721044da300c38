#include "interpreter/verify/plain/values.h"

#include <algorithm>
#include <map>
#include <thread>

#include "ops/ir/arithmetic.h"

namespace spmdrun::plain {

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
  PerRankTensor spread(pieces.size());
  const std::vector<int> replicated = axes_in(layout.axes_where(Placement::kReplicated));
  for (int rank = 0; rank < static_cast<int>(pieces.size()); ++rank) {
    const std::optional<HostTensor>& piece = pieces[rank];
    if (!piece) continue;
    for (const int axis : replicated) {
      const int twin = mesh.with_index(rank, axis, 0);
      const std::optional<HostTensor>& other = pieces[twin];
      if (twin != rank && other && other->bytes == piece->bytes) spread[rank] = spread[twin];
      if (spread[rank]) break;
    }
    if (!spread[rank]) spread[rank] = share(to_cells(*piece));
  }
  return spread;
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

double rounded(DType dtype, double value) {
  const auto single = static_cast<float>(value);
  if (dtype == DType::kBF16) return from_bf16(to_bf16(single));
  if (dtype == DType::kF16) return from_f16(to_f16(single));
  return dtype == DType::kF32 ? single : value;
}

int64_t wrapped(DType dtype, int64_t value) {
  if (dtype == DType::kI32) return static_cast<int32_t>(value);
  if (dtype == DType::kI8) return static_cast<int8_t>(value);
  if (dtype == DType::kU8) return static_cast<uint8_t>(value);
  return dtype == DType::kBool ? int64_t{value != 0} : value;
}

int find_twin(const Mesh& mesh, const Layout& result, const Operands& operands, int rank) {
  for (int axis = 0; axis < static_cast<int>(result.placements.size()); ++axis) {
    if (result.placements[axis].kind != Placement::kReplicated) continue;
    const int twin = mesh.with_index(rank, axis, 0);
    const auto is_shared = [&](const PerRankTensor* operand) { return (*operand)[twin] == (*operand)[rank]; };
    if (twin != rank && std::all_of(operands.begin(), operands.end(), is_shared)) return twin;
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

PerRankTensor changed(const PerRankTensor& spread, const std::function<void(Cells& cells, int rank)>& change) {
  PerRankTensor result(spread.size());
  std::map<const Cells*, Piece> done;
  for (int rank = 0; rank < std::ssize(spread); ++rank) {
    if (!spread[rank]) continue;
    Piece& piece = done[spread[rank].get()];
    if (!piece) {
      Cells cells = *spread[rank];
      change(cells, rank);
      piece = share(std::move(cells));
    }
    result[rank] = piece;
  }
  return result;
}

void in_parallel(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& work) {
  static const int64_t most = std::clamp<int64_t>(std::thread::hardware_concurrency(), 1, 16);
  const int64_t parts = std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1, most);
  std::vector<std::jthread> threads;
  for (int64_t part = 1; part < parts; ++part) {
    threads.emplace_back([&, part] { work(count * part / parts, count * (part + 1) / parts); });
  }
  work(0, count / parts);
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
  const Box common = intersect(from_box, to_box);
  if (element_count(common.size) == 0) return;
  walk(common.size, path_within(from_box, common.offset), path_within(to_box, common.offset),
       [&](int64_t i, int64_t j) { to[j] = from[i]; });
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

void Fold::add_overlap(const Cells& from, const Box& from_box, Cells& to, const Box& to_box) const {
  const Box common = intersect(from_box, to_box);
  if (element_count(common.size) == 0) return;
  walk(common.size, path_within(from_box, common.offset), path_within(to_box, common.offset),
       [&](int64_t i, int64_t j) { add(to[j], from[i]); });
}

}  // namespace spmdrun::plain
