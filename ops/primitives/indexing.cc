// Iota, Take and ScatterAdd: they make indices or follow them.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace {

// Calls `visit` with the places, among the entries and in the table, of each entry that the rank's table has.
template <class Visit>
void for_each_entry(const op::Indexing& indexing, const eval::Work& work, const Shape& table_shape,
                    const Visit& visit) {
  const eval::Cells& indices = work.cells(1);
  const int64_t limit = indexing.limit.at(work.rank);
  for (const eval::Cell index : indices) {
    if (index.integer >= 0 && index.integer < limit) continue;
    refuse(ErrorCode::kIndexOutOfRange, work.span(),
           fmt::format("index {} is out of range for a dimension of size {}", index.integer, limit));
  }
  const eval::AlongDim table(table_shape, indexing.dim);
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

}  // namespace

ValueRef iota(Builder& builder, const Extent& count) {
  return builder.emit(op::Iota{}, {}, {DType::kI64, {{count}, std::vector<Placement>(builder.mesh().axis_count())}});
}

template <>
eval::Cells evaluate_piece(const op::Iota& /*iota*/, const eval::Work& work) {
  eval::Cells result(element_count(work.result_shape()));
  for (int64_t i = 0; i < std::ssize(result); ++i) result[i].integer = i;
  return result;
}

template <>
Kernel kernel_for(const op::Iota& /*iota*/, const KernelSignature& signature) {
  return IotaKernel{signature.out[0]};
}

template <>
KernelDemand demand_of(const IotaKernel& iota) {
  return passes_over({.length = iota.count}, DType::kI64, 1);
}

ValueRef take(const ValueRef& table, const ValueRef& indices, int dim) {
  return take(table, indices, {.dim = dim, .first = table.dim(dim).offset(), .limit = table.dim(dim).whole});
}

ValueRef take_along(const ValueRef& table, const ValueRef& indices, int dim) {
  return take(table, indices,
              {.dim = dim, .per_element = true, .first = table.dim(dim).offset(), .limit = table.dim(dim).whole});
}

ValueRef take(const ValueRef& table, const ValueRef& indices, const op::Indexing& indexing) {
  // The taken entries' dimensions are the first factors, and the table's indexed one is the last.
  const int replacing = indexing.per_element ? 1 : indices.ndim();
  const int ndim = table.ndim() - 1 + replacing;
  std::vector<int> of_table = consecutive(ndim);
  of_table.erase(of_table.begin() + indexing.dim, of_table.begin() + indexing.dim + replacing);
  of_table.insert(of_table.begin() + indexing.dim, ndim);
  const std::vector<int> of_indices = consecutive(indices.ndim(), indexing.per_element ? 0 : indexing.dim);
  const Aligned aligned = align(
      table.builder(), {{.value = guarded(indices, 0), .factors = of_indices, .is_linear = false}, {table, of_table}},
      Linearity::kProduct);
  return table.builder().emit(
      op::Take{indexing}, {aligned.operands[1], aligned.operands[0]},
      {table.dtype(), aligned.result({aligned.factors.begin(), aligned.factors.begin() + ndim})});
}

template <>
ValueRef vjp(const op::Take& indexing, VjpContext& context) {
  return scatter_add(context.gradient, context.other_operand(), indexing, context.operand_dims()[indexing.dim]);
}

template <>
eval::Cells evaluate_piece(const op::Take& take, const eval::Work& work) {
  const eval::Cells& table = work.cells(0);
  eval::Cells result(element_count(work.result_shape()));
  for_each_entry(take, work, work.shape(0), [&](int64_t entry, int64_t place) { result[entry] = table[place]; });
  return result;
}

template <>
KernelDemand demand_of(const TakeKernel& take) {
  return passes_over({take.table.outer, take.entries, take.table.inner}, take.dtype, 2);
}

ValueRef scatter_add(const ValueRef& entries, const ValueRef& indices, const op::Indexing& indexing, const Dim& size) {
  const std::vector<int> of_indices = consecutive(indices.ndim(), indexing.per_element ? 0 : indexing.dim);
  const Aligned aligned = align(entries.builder(),
                                {{entries, consecutive(entries.ndim())},
                                 {.value = guarded(indices, 0), .factors = of_indices, .is_linear = false}},
                                Linearity::kProduct);
  std::vector<Dim> dims = aligned.factors;
  dims.erase(dims.begin() + indexing.dim, dims.begin() + indexing.dim + (indexing.per_element ? 1 : indices.ndim()));
  dims.insert(dims.begin() + indexing.dim, size);
  return entries.builder().emit(op::ScatterAdd{indexing}, aligned.operands,
                                {entries.dtype(), aligned.result(std::move(dims))});
}

template <>
ValueRef vjp(const op::ScatterAdd& indexing, VjpContext& context) {
  return take(context.gradient, context.other_operand(), indexing);
}

template <>
eval::Cells evaluate_piece(const op::ScatterAdd& scatter, const eval::Work& work) {
  const eval::Cells& entries = work.cells(0);
  const Shape shape = work.result_shape();
  const eval::Fold sum{ReduceOp::kSum, work.dtype(0)};
  eval::Cells table(element_count(shape));
  for_each_entry(scatter, work, shape, [&](int64_t entry, int64_t place) { sum.add(table[place], entries[entry]); });
  return table;
}

template <>
int64_t term_count(const op::ScatterAdd& /*scatter*/, const eval::Work& work) {
  int64_t most = 1;
  std::map<int64_t, int64_t> uses;
  for (const eval::Cell index : work.cells(1)) most = std::max(most, ++uses[index.integer]);
  return most;
}

// It clears the table. Then it reads each entry, and reads and writes that entry's total.
template <>
KernelDemand demand_of(const ScatterAddKernel& scatter) {
  const Lines& table = scatter.table;
  return passes_over({table.outer, table.length + 3 * scatter.entries, table.inner}, scatter.dtype, 1);
}

}  // namespace spmdrun
