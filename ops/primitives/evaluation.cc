#include "ops/primitives/evaluation.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ops/ir/arithmetic.h"
#include "support/thread_pool.h"

namespace spmdrun::eval {
namespace {

// Reads runs of an Elementwise's operand, converted and broadcast to the result's shape.
class BroadcastReader {
 public:
  BroadcastReader(const Work& work, size_t operand, DType as, int64_t count) {
    if (operand >= work.operands.size()) return;
    const Cells& cells = work.cells(operand);
    data_ = cells.data();
    is_real_ = is_float(work.dtype(operand));
    converts_ = is_real_ != is_float(as);
    step_ = cells.size() == 1 ? 0 : 1;
    if (cells.size() == 1 || std::ssize(cells) == count || count == 0) return;
    const Shape shape = work.result_shape();
    const Shape strides = broadcast_path(work.shape(operand), shape.size()).strides;
    for (size_t d = shape.size(); d-- > 0;) {
      if (shape[d] == 1) continue;
      if (!dims_.empty() && strides[d] == dims_.back().size * dims_.back().stride) {
        dims_.back().size *= shape[d];
      } else {
        dims_.push_back({shape[d], strides[d]});
      }
    }
    step_ = dims_[0].stride;
  }

  // Whether all its elements are the same one.
  bool is_constant() const { return dims_.empty() && step_ == 0; }
  // Its elements, if they lie in memory just as they are wanted.
  const Cell* in_place() const { return dims_.empty() && !converts_ ? data_ : nullptr; }

  void read(int64_t begin, int64_t count, Cell* to) const {
    for (int64_t done = 0; done < count;) {
      int64_t at = begin + done;
      const int64_t run = dims_.empty() ? count : std::min(count - done, dims_[0].size - at % dims_[0].size);
      const Cell* from = dims_.empty() ? data_ + at * step_ : data_;
      for (const Dimension& dim : dims_) {
        from += at % dim.size * dim.stride;
        at /= dim.size;
      }
      for (int64_t i = 0; i < run; ++i) to[done + i] = from[i * step_];
      done += run;
    }
    for (int64_t i = 0; converts_ && i < count; ++i) {
      to[i] =
          is_real_ ? Cell{.integer = convert<int64_t>(to[i].real)} : Cell{.real = static_cast<double>(to[i].integer)};
    }
  }

 private:
  struct Dimension {
    int64_t size;
    int64_t stride;
  };

  static constexpr Cell kAbsent{};
  const Cell* data_ = &kAbsent;
  int64_t step_ = 0;
  std::vector<Dimension> dims_;  // innermost first; none unless it is partly broadcast
  bool is_real_ = false;
  bool converts_ = false;
};

}  // namespace

Cells to_cells(const HostTensor& tensor) {
  const void* data = tensor.bytes.data();
  Cells cells(tensor.bytes.size() / byte_size(tensor.dtype));
  parallel_for(std::ssize(cells), kCellsPerThread, [&](int64_t begin, int64_t end) {
    visit_dtype(tensor.dtype, [&, to = cells.data()](auto dtype) {
      for (int64_t i = begin; i < end; ++i) {
        if constexpr (is_float(dtype.value)) {
          to[i].real = load_as<double, dtype.value>(data, i);
        } else {
          to[i].integer = load_as<int64_t, dtype.value>(data, i);
        }
      }
    });
  });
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

void round_all(DType dtype, Range range, std::span<double> values) {
  if (!is_float(dtype) || dtype == DType::kF64) return;
  parallel_for(std::ssize(values), kCellsPerThread, [&](int64_t begin, int64_t end) {
    visit_dtype(dtype, [&, data = values.data()](auto type) {
      for (int64_t i = begin; i < end; ++i) {
        Storage<type.value> element;
        store_as<type.value>(&element, 0, data[i]);
        const auto stored = load_as<double, type.value>(&element, 0);
        const bool is_beyond = saturates(type.value) ? overflows(data[i], type.value) : std::isinf(stored);
        if (range == Range::kOfTheType || !is_beyond) data[i] = stored;
      }
    });
  });
}

int64_t wrapped(DType dtype, int64_t value) { return is_float(dtype) ? value : as_stored(dtype, value); }

int64_t truncated(DType dtype, double value) {
  return dtype == DType::kBool ? int64_t{value != 0} : wrapped(dtype, convert<int64_t>(value));
}

int find_twin(const Mesh& mesh, const Layout& result, const Operands& operands, int rank) {
  for (int axis = 0; axis < static_cast<int>(result.placements.size()); ++axis) {
    if (result.placements[axis].kind != Placement::kReplicated) continue;
    const int twin = mesh.with_index(rank, axis, 0);
    const auto is_shared = [&](const PerRankTensor* operand) { return (*operand)[twin] == (*operand)[rank]; };
    if (twin != rank && result.ranks.contains(twin) && std::ranges::all_of(operands, is_shared)) return twin;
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

PerRankTensor changed(PerRankTensor value, const std::function<void(Cells& cells, int rank)>& change) {
  std::map<const Cells*, Piece> done;
  std::map<const Cells*, int> holders;
  for (const Piece& piece : value) ++holders[piece.get()];
  PerRankTensor result(value.size());
  for (int rank = 0; rank < std::ssize(value); ++rank) {
    const Piece& given = value[rank];
    if (!given) continue;
    Piece& piece = done[given.get()];
    if (!piece) {
      // share() makes no constant object.
      const std::shared_ptr<Cells> own = given.use_count() == holders[given.get()]
                                             ? std::const_pointer_cast<Cells>(given)
                                             : std::make_shared<Cells>(*given);
      change(*own, rank);
      piece = own;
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

void split_walk(const Shape& shape, const Path& a, const Path& b, const WalkPart& walk_part) {
  constexpr int64_t kAmpleParts = 16;
  const int64_t count = element_count(shape);
  // The outermost dimension that is long enough, or else the longest.
  int cut = -1;
  for (int d = 0; d < std::ssize(shape) && count >= 2 * kCellsPerThread; ++d) {
    if (b.strides[d] != 0 && (cut < 0 || (shape[cut] < kAmpleParts && shape[d] > shape[cut]))) cut = d;
  }
  if (cut < 0) return walk_part(shape, a, b);
  parallel_for(shape[cut], kCellsPerThread / (count / shape[cut]), [&](int64_t begin, int64_t end) {
    Shape part = shape;
    part[cut] = end - begin;
    walk_part(part, {a.strides, a.start + begin * a.strides[cut]}, {b.strides, b.start + begin * b.strides[cut]});
  });
}

Cells collect(const Cells& from, const Path& path, const Shape& shape) {
  Cells to(element_count(shape));
  walk_in_parallel(shape, path, Path{row_major_strides(shape)}, [&](int64_t i, int64_t j) { to[j] = from[i]; });
  return to;
}

void copy_overlap(const Cells& from, const Box& from_box, Cells& to, const Box& to_box) {
  walk_overlap(from_box, to_box, [&](int64_t i, int64_t j) { to[j] = from[i]; });
}

Cell Fold::identity() const {
  if (is_float(dtype)) return {.real = identity_of<double>(op, dtype)};
  return {.integer = identity_of<int64_t>(op, dtype)};
}

void Fold::combine(Cell& total, Cell term) const {
  if (!is_float(dtype)) {
    total.integer = wrapped(dtype, apply(formula_of(op), total.integer, term.integer));
  } else {
    total.real = apply(op == ReduceOp::kMax ? ElementwiseOp::kMaximum : ElementwiseOp::kMinimum, total.real, term.real);
  }
}

ElementwiseOperand::ElementwiseOperand(const Work& work, size_t operand, DType as) {
  const int64_t count = element_count(work.result_shape());
  const BroadcastReader reader(work, operand, as, count);
  step_ = reader.is_constant() ? 0 : 1;
  data_ = reader.in_place();
  if (data_ != nullptr) return;
  own_ = Cells(reader.is_constant() ? 1 : count);
  reader.read(0, std::ssize(own_), own_.data());
  data_ = own_.data();
}

void for_each_chunk(const Work& work, DType as, const std::function<void(const Chunk&)>& visit) {
  const int64_t count = element_count(work.result_shape());
  const std::array<BroadcastReader, 3> readers = {{{work, 0, as, count}, {work, 1, as, count}, {work, 2, as, count}}};
  parallel_for(count, kCellsPerThread, [&](int64_t begin, int64_t end) {
    std::array<std::array<Cell, Chunk::kMaxCount>, 3> buffers;
    for (int64_t at = begin; at < end; at += Chunk::kMaxCount) {
      Chunk chunk{at, std::min(Chunk::kMaxCount, end - at)};
      for (size_t k = 0; k < readers.size(); ++k) {
        const BroadcastReader& reader = readers[k];
        const bool is_in_place = !reader.is_constant() && reader.in_place() != nullptr;
        if (!is_in_place && (at == begin || !reader.is_constant())) reader.read(at, chunk.count, buffers[k].data());
        chunk.operands[k] = is_in_place ? reader.in_place() + at : buffers[k].data();
      }
      visit(chunk);
    }
  });
}

}  // namespace spmdrun::eval
