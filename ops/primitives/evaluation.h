// What the primitives' f64 evaluation is written with. Every float is an f64 and everything else an i64. It shares
// nothing with lowering or the kernels but the formulas of single elements, so that it can check them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/ir/graph.h"
#include "ops/ir/host_tensor.h"
#include "ops/primitives/cells.h"
#include "support/thread_pool.h"

namespace spmdrun::eval {

// Ranks with the same data share it. Null where a rank holds nothing.
using Piece = std::shared_ptr<const Cells>;
// One value, rank by rank.
using PerRankTensor = std::vector<Piece>;
using Operands = std::vector<const PerRankTensor*>;

inline Piece share(Cells cells) { return std::make_shared<Cells>(std::move(cells)); }
// As an instruction's one result. A braced list would copy it.
inline std::vector<PerRankTensor> only(PerRankTensor result) {
  std::vector<PerRankTensor> results;
  results.push_back(std::move(result));
  return results;
}
inline std::span<double> reals_of(Cells& cells) { return {reinterpret_cast<double*>(cells.data()), cells.size()}; }
inline std::span<const double> reals_of(const Cells& cells) {
  return {reinterpret_cast<const double*>(cells.data()), cells.size()};
}
inline double real_of(Cell cell, bool is_real) { return is_real ? cell.real : static_cast<double>(cell.integer); }

Cells to_cells(const HostTensor& tensor);
// Equal replicas are shared.
PerRankTensor to_per_rank(const Pieces& pieces, const Layout& layout, const Mesh& mesh);
// Floats come as f64.
HostTensor to_tensor(const Cells& cells, DType dtype, Shape shape);

// What storing `value` in `dtype` keeps of it.
double rounded(DType dtype, double value);
// Whether a value that is too large for a type overflows, or stays as it is.
enum class Range : uint8_t { kUnlimited, kOfTheType };
void round_all(DType dtype, Range range, std::span<double> values);
int64_t wrapped(DType dtype, int64_t value);
// A float outcome of a formula as an element of an integer or bool type.
int64_t truncated(DType dtype, double value);
// A machine may flush what is smaller to zero.
constexpr double least_normal(DType dtype) {
  return dtype == DType::kF64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

// An earlier replica of `rank` that has the very same pieces of `operands`, and so the same result, or -1.
int find_twin(const Mesh& mesh, const Layout& result, const Operands& operands, int rank);
// Calls `make` for each rank that holds a value of `type` and has no twin.
PerRankTensor on_each_rank(const Mesh& mesh, const Type& type, const Operands& operands,
                           const std::function<Cells(int rank)>& make);

// Calls `change` with each distinct piece, and the first rank that has it. A piece that others hold is copied first.
PerRankTensor changed(PerRankTensor value, const std::function<void(Cells& cells, int rank)>& change);

// The first index below `count` that passes the test, which all cores apply.
template <class Test>
std::optional<int64_t> first_where(int64_t count, const Test& test) {
  std::atomic<int64_t> first = count;
  parallel_for(count, kCellsPerThread, [&](int64_t begin, int64_t end) {
    int64_t i = begin;
    while (i < end && !test(i)) ++i;
    for (int64_t known = first; i < end && i < known && !first.compare_exchange_weak(known, i);) {
    }
  });
  return first < count ? std::optional(first.load()) : std::nullopt;
}

// A strided traversal of a buffer.
struct Path {
  Shape strides;
  int64_t start = 0;
};
// Through the part of `buffer` that starts at `corner`.
Path path_within(const Box& buffer, const Shape& corner);
// Through a buffer of shape `from`, as if it were broadcast to `ndim` dimensions.
Path broadcast_path(const Shape& from, size_t ndim);

// Calls `visit` with the place of each element of `shape` on both paths, in row-major order.
template <class Visit>
void walk(const Shape& shape, const Path& a, const Path& b, const Visit& visit) {
  if (shape.empty()) return visit(a.start, b.start);
  const size_t last = shape.size() - 1;
  const int64_t length = shape[last];
  const int64_t a_step = a.strides[last];
  const int64_t b_step = b.strides[last];
  Shape index(last, 0);
  int64_t a_row = a.start;
  int64_t b_row = b.start;
  for (int64_t left = element_count(shape); left > 0; left -= length) {
    for (int64_t i = 0; i < length; ++i) visit(a_row + i * a_step, b_row + i * b_step);
    for (size_t d = last; d-- > 0;) {
      a_row += a.strides[d];
      b_row += b.strides[d];
      if (++index[d] < shape[d]) break;
      a_row -= shape[d] * a.strides[d];
      b_row -= shape[d] * b.strides[d];
      index[d] = 0;
    }
  }
}

using WalkPart = std::function<void(const Shape& shape, const Path& a, const Path& b)>;
void split_walk(const Shape& shape, const Path& a, const Path& b, const WalkPart& walk_part);

// As walk(), on all cores. The visits to one place on `b` come from one thread, and keep their order.
template <class Visit>
void walk_in_parallel(const Shape& shape, const Path& a, const Path& b, const Visit& visit) {
  split_walk(shape, a, b, [&](const Shape& part, const Path& x, const Path& y) { walk(part, x, y, visit); });
}

// Calls `visit` with the places, in each of two buffers, of the elements that their boxes have in common.
template <class Visit>
void walk_overlap(const Box& a, const Box& b, const Visit& visit) {
  const Box common = intersect(a, b);
  if (element_count(common.size) == 0) return;
  walk_in_parallel(common.size, path_within(a, common.offset), path_within(b, common.offset), visit);
}

// The elements of `shape` along `path`, made contiguous.
Cells collect(const Cells& from, const Path& path, const Shape& shape);
// Copies the elements that the two boxes have in common.
void copy_overlap(const Cells& from, const Box& from_box, Cells& to, const Box& to_box);

// Reduces elements of one type.
struct Fold {
  ReduceOp op;
  DType dtype;
  bool dtype_is_float = is_float(dtype);

  Cell identity() const;
  void add(Cell& total, Cell term) const {
    if (op == ReduceOp::kSum && dtype_is_float) {
      total.real += term.real;
    } else {
      combine(total, term);
    }
  }

 private:
  void combine(Cell& total, Cell term) const;
};

// A tensor seen as [outer, length, inner] around one dimension.
struct AlongDim {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  AlongDim(const Shape& shape, int dim) : length(shape[dim]) {
    for (int d = 0; d < dim; ++d) outer *= shape[d];
    for (size_t d = dim + 1; d < shape.size(); ++d) inner *= shape[d];
  }
  int64_t lines() const { return outer * inner; }
  // Entry `i` of one of the lines along the dimension.
  int64_t at(int64_t line, int64_t i) const { return (line / inner * length + i) * inner + line % inner; }
};

// One rank's part in an instruction with one result.
struct Work {
  const Graph& graph;
  const Instruction& instruction;
  const Operands& operands;
  int rank;

  const Cells& cells(size_t operand) const { return *(*operands[operand])[rank]; }
  DType dtype(size_t operand) const { return graph.type(instruction.operands[operand]).dtype; }
  Shape shape(size_t operand) const { return graph.layout(instruction.operands[operand]).local_shape(rank); }
  const Type& result() const { return graph.type(instruction.results[0]); }
  Shape result_shape() const { return result().layout.local_shape(rank); }
  Span span() const { return graph.location(instruction).span; }
};

// An operand of an Elementwise, converted to f64 or i64 and broadcast to the result's shape. An absent one is zero.
class ElementwiseOperand {
 public:
  ElementwiseOperand(const Work& work, size_t operand, DType as = DType::kF64);
  ElementwiseOperand(const ElementwiseOperand&) = delete;
  ElementwiseOperand& operator=(const ElementwiseOperand&) = delete;

  Cell operator[](int64_t i) const { return data_[i * step_]; }

 private:
  Cells own_;
  const Cell* data_ = nullptr;
  int64_t step_ = 0;
};

// A run of an Elementwise's result, with its operands as ElementwiseOperand would give them.
struct Chunk {
  static constexpr int64_t kMaxCount = 512;

  int64_t begin = 0;
  int64_t count = 0;
  std::array<const Cell*, 3> operands{};
};
// Goes through the whole result on all cores, without storing a broadcast.
void for_each_chunk(const Work& work, DType as, const std::function<void(const Chunk&)>& visit);

}  // namespace spmdrun::eval
