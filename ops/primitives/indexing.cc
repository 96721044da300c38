// Primitives that pick or order entries along one dimension.
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {

ValueRef take(const ValueRef& table, const ValueRef& indices, int dim, bool per_element) {
  return take(table, indices, {dim, per_element, table.dim(dim).offset(), table.dim(dim).whole});
}

ValueRef take(const ValueRef& table, const ValueRef& indices, const op::Indexing& indexing) {
  // The taken entries' dimensions are the first factors, and the table's indexed one is the last.
  const int replacing = indexing.per_element ? 1 : indices.ndim();
  const int ndim = table.ndim() - 1 + replacing;
  std::vector<int> of_table = consecutive(ndim);
  of_table.erase(of_table.begin() + indexing.dim, of_table.begin() + indexing.dim + replacing);
  of_table.insert(of_table.begin() + indexing.dim, ndim);
  const std::vector<int> of_indices = consecutive(indices.ndim(), indexing.per_element ? 0 : indexing.dim);
  const Aligned aligned =
      align(table.builder(), {{indices, of_indices, false}, {table, of_table}}, Linearity::kProduct);
  return table.builder().emit(
      op::Take{indexing}, {aligned.operands[1], aligned.operands[0]},
      {table.dtype(), aligned.result({aligned.factors.begin(), aligned.factors.begin() + ndim})});
}

ValueRef put(const ValueRef& entries, const ValueRef& indices, const op::Indexing& indexing, const Dim& size) {
  const std::vector<int> of_indices = consecutive(indices.ndim(), indexing.per_element ? 0 : indexing.dim);
  const Aligned aligned = align(
      entries.builder(), {{entries, consecutive(entries.ndim())}, {indices, of_indices, false}}, Linearity::kProduct);
  std::vector<Dim> dims = aligned.factors;
  dims.erase(dims.begin() + indexing.dim, dims.begin() + indexing.dim + (indexing.per_element ? 1 : indices.ndim()));
  dims.insert(dims.begin() + indexing.dim, size);
  return entries.builder().emit(op::ScatterAdd{indexing}, aligned.operands,
                                {entries.dtype(), aligned.result(std::move(dims))});
}

ValueRef scan(const ValueRef& x, int dim, bool reverse) {
  require_whole(x, dim);
  align(x.builder(), {{x, consecutive(x.ndim())}}, Linearity::kSum);
  return x.builder().emit(op::Scan{dim, reverse}, {x}, x.type());
}

ValueRef top_indices(const ValueRef& x, int dim, const Extent& count) {
  require_whole(x, dim);
  require_complete(x);
  Layout layout = x.layout();
  layout.dims[dim] = count;
  return x.builder().emit(op::TopK{dim}, {x}, {DType::kI64, std::move(layout)});
}

}  // namespace spmdrun
