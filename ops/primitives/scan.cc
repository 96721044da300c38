// Scan: running sums along a whole dimension.
#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"

namespace spmdrun {

template <>
ValueRef build(const op::Scan& scan, const std::vector<ValueRef>& operands) {
  const ValueRef& x = operands[0];
  require_whole(x, scan.dim);
  align(x.builder(), {{x, consecutive(x.ndim())}}, Linearity::kSum);
  return x.builder().emit(scan, {x}, x.type());
}

template <>
ValueRef vjp(const op::Scan& scan, VjpContext& context) {
  return build(op::Scan{scan.dim, !scan.reverse}, {context.gradient});
}

template <>
eval::Cells evaluate_piece(const op::Scan& scan, const eval::Work& work) {
  eval::Cells result = work.cells(0);
  const eval::AlongDim around(work.shape(0), scan.dim);
  const eval::Fold sum{ReduceOp::kSum, work.dtype(0)};
  for (int64_t line = 0; line < around.lines(); ++line) {
    eval::Cell total{};
    for (int64_t i = 0; i < around.length; ++i) {
      eval::Cell& cell = result[around.at(line, scan.reverse ? around.length - 1 - i : i)];
      sum.add(total, cell);
      cell = total;
    }
  }
  return result;
}

template <>
int64_t term_count(const op::Scan& scan, const eval::Work& work) {
  return work.shape(0)[scan.dim];
}

template <>
Kernel kernel_for(const op::Scan& scan, const KernelSignature& signature) {
  return ScanKernel{signature.dtype, lines_along(signature.in, scan.dim), scan.reverse};
}

template <>
KernelDemand demand_of(const ScanKernel& scan) {
  return passes_over(scan.lines, scan.dtype, 2);
}

}  // namespace spmdrun
