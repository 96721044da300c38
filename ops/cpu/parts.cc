#include "ops/cpu/parts.h"

#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

// Elements in the three matrices of one product. A larger one gains nothing from the cache, and is shared out by
// itself.
constexpr int64_t kLargestSmallProduct = int64_t{1} << 18;

int64_t map_extent(const ElementwiseKernel& map, const int64_t* strides) {
  int64_t extent = 1;
  for (int d = 1; d < map.ndim; ++d) extent += (map.shape[d] - 1) * strides[d];
  return extent;
}

int64_t matrix_extent(const MatrixOperand& matrix, int64_t rows, int64_t columns) {
  return matrix.transposed ? (columns - 1) * matrix.leading + rows : (rows - 1) * matrix.leading + columns;
}

// Calls visit(pointer, type, step, extent, writes) for each of a kernel's tensors, in elements, and returns the field
// that counts its parts.
template <class Visit>
int64_t& for_each_tensor(Kernel& kernel, const Visit& visit) {
  if (auto* map = std::get_if<ElementwiseKernel>(&kernel)) {
    for (int k = 0; k < operand_count(map->formula); ++k) {
      ElementwiseOperand& operand = map->operands[k];
      if (operand.data == nullptr) continue;
      visit(operand.data, operand.dtype, operand.strides[0], map_extent(*map, operand.strides), false);
    }
    visit(map->out, map->out_dtype, map->out_strides[0], map_extent(*map, map->out_strides), true);
    return map->shape[0];
  }
  if (auto* reduce = std::get_if<ReduceKernel>(&kernel)) {
    Lines& lines = reduce->lines;
    visit(reduce->in, reduce->dtype, lines.length * lines.inner, lines.length * lines.inner, false);
    visit(reduce->out, reduce->out_dtype, lines.inner, lines.inner, true);
    return lines.outer;
  }
  auto& product = std::get<MatmulKernel>(kernel);
  visit(product.a.data, product.dtype, product.a.batch_stride, matrix_extent(product.a, product.m, product.k), false);
  visit(product.b.data, product.dtype, product.b.batch_stride, matrix_extent(product.b, product.k, product.n), false);
  visit(product.out, product.dtype, product.m * product.n, product.m * product.n, true);
  return product.batch;
}

}  // namespace

int64_t part_count(const Kernel& kernel) {
  if (const auto* map = std::get_if<ElementwiseKernel>(&kernel)) {
    const bool may_fault = map->arithmetic == DType::kI64 && divides_by_zero(map->formula, int64_t{0});
    // A transpose is fastest in squares, which thin slices would spoil.
    const bool transposes = map->formula == ElementwiseOp::kCopy && map->ndim == 2 &&
                            (map->operands[0].strides[1] > 1 || map->out_strides[1] > 1);
    return map->ndim == 0 || may_fault || transposes ? 1 : map->shape[0];
  }
  if (const auto* reduce = std::get_if<ReduceKernel>(&kernel))
    return reduce->lines.length > 0 ? reduce->lines.outer : 1;
  if (const auto* product = std::get_if<MatmulKernel>(&kernel)) {
    const int64_t elements = product->m * product->n + product->k * (product->m + product->n);
    return product->k > 0 && elements <= kLargestSmallProduct ? product->batch : 1;
  }
  return 1;
}

Kernel some_parts(const Kernel& kernel, int64_t first, int64_t count) {
  Kernel some = kernel;
  for_each_tensor(some, [&](auto*& data, DType dtype, int64_t step, int64_t /*extent*/, bool /*writes*/) {
    data = element_at(data, dtype, first * step);
  }) = count;
  return some;
}

std::vector<Reach> reaches_of(const Kernel& kernel) {
  std::vector<Reach> reaches;
  Kernel copy = kernel;
  for_each_tensor(copy, [&](const void* data, DType dtype, int64_t step, int64_t extent, bool writes) {
    reaches.push_back({reinterpret_cast<intptr_t>(data), step * byte_size(dtype), extent * byte_size(dtype), writes});
  });
  return reaches;
}

}  // namespace spmdrun::cpu
