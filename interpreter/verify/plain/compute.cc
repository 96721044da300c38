#include "interpreter/verify/plain/compute.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ops/ir/arithmetic.h"
#include "support/diagnostic.h"

namespace spmdrun::plain {
namespace {

// A tensor seen as [outer, length, inner] around one dimension.
struct Around {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  Around(const Shape& shape, int dim) : length(shape[dim]) {
    for (int d = 0; d < dim; ++d) outer *= shape[d];
    for (size_t d = dim + 1; d < shape.size(); ++d) inner *= shape[d];
  }
  int64_t lines() const { return outer * inner; }
  // Entry `i` of one of the lines along the dimension.
  int64_t at(int64_t line, int64_t i) const { return (line / inner * length + i) * inner + line % inner; }
};

Box box_at(Shape shape, int dim, int64_t offset) {
  Box box{Shape(shape.size(), 0), std::move(shape)};
  box.offset[dim] = offset;
  return box;
}

Cells piece_of(const op::Elementwise& map, const Work& work) { return compute_elementwise(map, work); }
Cells piece_of(const op::DotGeneral& contract, const Work& work) { return compute_contraction(contract, work); }

Cells piece_of(const op::Iota& /*iota*/, const Work& work) {
  Cells result(element_count(work.result_shape()));
  for (int64_t i = 0; i < std::ssize(result); ++i) result[i].integer = i;
  return result;
}

Cells piece_of(const op::Reduce& reduce, const Work& work) {
  const Shape shape = work.shape(0);
  const Shape kept = work.result_shape();
  const Fold fold{reduce.op, work.dtype(0)};
  const Cells& x = work.cells(0);
  Cells result(element_count(kept), fold.identity());
  walk(shape, Path{row_major_strides(shape)}, broadcast_path(kept, kept.size()),
       [&](int64_t from, int64_t to) { fold.add(result[to], x[from]); });
  return result;
}

Cells piece_of(const op::Permute& permute, const Work& work) {
  const Shape strides = row_major_strides(work.shape(0));
  Path path;
  for (const int dim : permute.order) path.strides.push_back(strides[dim]);
  return collect(work.cells(0), path, work.result_shape());
}

Cells piece_of(const op::DynamicSlice& window, const Work& work) {
  const Shape shape = work.result_shape();
  const int64_t start = work.cells(1)[0].integer;
  const int64_t length = shape[window.dim];
  const int64_t size = work.shape(0)[window.dim];
  if (window.must_fit && (start < 0 || start > size - length)) {
    refuse(ErrorCode::kIndexOutOfRange, work.span(),
           fmt::format("{} entries from {} do not fit in a dimension of size {}", length, start, size));
  }
  Cells result(element_count(shape));
  if (start > -length && start < size) {
    copy_overlap(work.cells(0), box_at(work.shape(0), window.dim, 0), result, box_at(shape, window.dim, start));
  }
  return result;
}

Cells piece_of(const op::Concat& concat, const Work& work) {
  const Box whole = box_at(work.result_shape(), concat.dim, 0);
  Cells result(element_count(whole.size));
  int64_t offset = 0;
  for (size_t i = 0; i < work.operands.size(); ++i) {
    const Box part = box_at(work.shape(i), concat.dim, offset);
    copy_overlap(work.cells(i), part, result, whole);
    offset += part.size[concat.dim];
  }
  return result;
}

// Calls `visit` with the places, among the entries and in the table, of each entry that the rank's table has.
template <class Visit>
void for_each_entry(const op::Indexing& indexing, const Work& work, const Shape& table_shape, const Visit& visit) {
  const Cells& indices = work.cells(1);
  const int64_t limit = indexing.limit.at(work.rank);
  for (const Cell index : indices) {
    if (index.integer >= 0 && index.integer < limit) continue;
    refuse(ErrorCode::kIndexOutOfRange, work.span(),
           fmt::format("index {} is out of range for a dimension of size {}", index.integer, limit));
  }
  const Around table(table_shape, indexing.dim);
  if (table.lines() == 0) return;
  const int64_t first = indexing.first.at(work.rank);
  const int64_t count = std::ssize(indices) / (indexing.per_element ? table.lines() : 1);
  int64_t entry = 0;
  for (int64_t outer = 0; outer < table.outer; ++outer) {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t inner = 0; inner < table.inner; ++inner, ++entry) {
        const int64_t row = indices[indexing.per_element ? entry : i].integer - first;
        if (row >= 0 && row < table.length) visit(entry, (outer * table.length + row) * table.inner + inner);
      }
    }
  }
}

Cells piece_of(const op::Take& take, const Work& work) {
  const Cells& table = work.cells(0);
  Cells result(element_count(work.result_shape()));
  for_each_entry(take, work, work.shape(0), [&](int64_t entry, int64_t place) { result[entry] = table[place]; });
  return result;
}

Cells piece_of(const op::ScatterAdd& put, const Work& work) {
  const Cells& entries = work.cells(0);
  const Shape shape = work.result_shape();
  const Fold sum{ReduceOp::kSum, work.dtype(0)};
  Cells table(element_count(shape));
  for_each_entry(put, work, shape, [&](int64_t entry, int64_t place) { sum.add(table[place], entries[entry]); });
  return table;
}

Cells piece_of(const op::Scan& scan, const Work& work) {
  Cells result = work.cells(0);
  const Around around(work.shape(0), scan.dim);
  const Fold sum{ReduceOp::kSum, work.dtype(0)};
  for (int64_t line = 0; line < around.lines(); ++line) {
    Cell total{};
    for (int64_t i = 0; i < around.length; ++i) {
      Cell& cell = result[around.at(line, scan.reverse ? around.length - 1 - i : i)];
      sum.add(total, cell);
      cell = total;
    }
  }
  return result;
}

Cells piece_of(const op::TopK& top, const Work& work) {
  const Cells& x = work.cells(0);
  const bool is_real = is_float(work.dtype(0));
  const Around from(work.shape(0), top.dim);
  const Around to(work.result_shape(), top.dim);
  Cells result(to.lines() * to.length);
  std::vector<int64_t> order(from.length);
  for (int64_t line = 0; line < from.lines(); ++line) {
    const int64_t start = from.at(line, 0);
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + to.length, order.end(), [&](int64_t i, int64_t j) {
      const Cell a = x[start + i * from.inner];
      const Cell b = x[start + j * from.inner];
      return is_real ? ranks_before(a.real, i, b.real, j) : ranks_before(a.integer, i, b.integer, j);
    });
    for (int64_t i = 0; i < to.length; ++i) result[to.at(line, i)].integer = order[i];
  }
  return result;
}

PerRankTensor literal_of(const op::Literal& literal, const Mesh& mesh, DType dtype) {
  PerRankTensor result(mesh.ranks());
  const std::span<const Scalar> entries = literal.value.entries();
  std::vector<Piece> pieces(entries.size());
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const Scalar& number = literal.value.at(rank);
    Piece& piece = pieces[&number - entries.data()];
    if (!piece)
      piece = share({is_float(dtype) ? Cell{.real = number.as_real()} : Cell{.integer = number.as_integer()}});
    result[rank] = piece;
  }
  return result;
}

// The operand's own pieces on the ranks for which `keeps` holds, and zeros on the result's other holders.
template <class Keeps>
PerRankTensor passed_on(const PerRankTensor& operand, const Mesh& mesh, const Type& type, const Keeps& keeps) {
  PerRankTensor result(mesh.ranks());
  Piece zeros;
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!type.is_number && !type.layout.is_held_by(mesh, rank)) continue;
    if (keeps(rank)) {
      result[rank] = operand[rank];
      continue;
    }
    const int64_t count = element_count(type.layout.local_shape(rank));
    if (!zeros || std::ssize(*zeros) != count) zeros = share(Cells(count));
    result[rank] = zeros;
  }
  return result;
}

PerRankTensor result_of(const Graph& graph, const Instruction& instruction, const Operands& operands) {
  const Mesh& mesh = graph.mesh;
  const Type& type = graph.type(instruction.results[0]);
  if (const auto* literal = std::get_if<op::Literal>(&instruction.op)) return literal_of(*literal, mesh, type.dtype);
  if (const auto* keep = std::get_if<op::MaskToRank>(&instruction.op)) {
    return passed_on(*operands[0], mesh, type, [&](int rank) { return mesh.index(rank, keep->axis) == keep->index; });
  }
  if (std::holds_alternative<op::View>(instruction.op) || std::holds_alternative<op::Input>(instruction.op)) {
    return passed_on(*operands[0], mesh, type, [](int /*rank*/) { return true; });
  }
  return on_each_rank(mesh, type, operands, [&](int rank) {
    const Work work{graph, instruction, operands, rank};
    return std::visit(
        [&](const auto& op) -> Cells {
          if constexpr (requires { piece_of(op, work); }) {
            return piece_of(op, work);
          } else {
            fail(ErrorCode::kInternalError, work.span(), "an instruction that computes nothing was evaluated");
          }
        },
        instruction.op);
  });
}

}  // namespace

std::vector<PerRankTensor> compute(const Graph& graph, const Instruction& instruction, const Operands& operands) {
  if (std::holds_alternative<op::Collective>(instruction.op)) {
    return compute_collective(graph, instruction, operands);
  }
  std::vector<PerRankTensor> results;
  results.push_back(result_of(graph, instruction, operands));
  return results;
}

}  // namespace spmdrun::plain
