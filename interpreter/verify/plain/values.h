// The plain evaluator's tensors: every float is an f64 and everything else an i64.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "ops/ir/graph.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun::plain {

// The value's type says which member is in use. Zero has the same bits in both, so moves need not know.
union Cell {
  int64_t integer;
  double real;
};
// Row-major. The shape comes from the value's layout.
using Cells = std::vector<Cell>;
// Ranks with the same data share it. Null where a rank holds nothing.
using Piece = std::shared_ptr<const Cells>;
// One value, rank by rank.
using PerRankTensor = std::vector<Piece>;
using Operands = std::vector<const PerRankTensor*>;

inline Piece share(Cells cells) { return std::make_shared<const Cells>(std::move(cells)); }
inline double real_of(Cell cell, bool is_real) { return is_real ? cell.real : static_cast<double>(cell.integer); }

Cells to_cells(const HostTensor& tensor);
// Equal replicas are shared.
PerRankTensor to_per_rank(const Pieces& pieces, const Layout& layout, const Mesh& mesh);
// Floats come as f64.
HostTensor to_tensor(const Cells& cells, DType dtype, Shape shape);

// What storing `value` in `dtype` keeps of it.
double rounded(DType dtype, double value);
int64_t wrapped(DType dtype, int64_t value);

// An earlier replica of `rank` that has the very same pieces of `operands`, and so the same result, or -1.
int find_twin(const Mesh& mesh, const Layout& result, const Operands& operands, int rank);
// Calls `make` for each rank that holds a value of `type` and has no twin.
PerRankTensor on_each_rank(const Mesh& mesh, const Type& type, const Operands& operands,
                           const std::function<Cells(int rank)>& make);

// Calls `change` with a copy of each distinct piece, and the first rank that has it.
PerRankTensor changed(const PerRankTensor& spread, const std::function<void(Cells& cells, int rank)>& change);

// Calls `work` on parts of [0, count), from several threads if it has more than `grain` items.
void in_parallel(int64_t count, int64_t grain, const std::function<void(int64_t begin, int64_t end)>& work);

// A way through a buffer.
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

// The elements of `shape` along `path`, made contiguous.
Cells collect(const Cells& from, const Path& path, const Shape& shape);
// Copies the elements that the two boxes have in common.
void copy_overlap(const Cells& from, const Box& from_box, Cells& to, const Box& to_box);

// Reduces elements of one type.
struct Fold {
  ReduceOp op;
  DType dtype;

  Cell identity() const;
  void add(Cell& total, Cell term) const;
  // Adds the elements that the two boxes have in common.
  void add_overlap(const Cells& from, const Box& from_box, Cells& to, const Box& to_box) const;
};

}  // namespace spmdrun::plain
