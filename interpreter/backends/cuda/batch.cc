#include "interpreter/backends/cuda/batch.h"

#include <algorithm>
#include <array>
#include <span>
#include <tuple>

#include "interpreter/backends/cuda/blas.h"
#include "ops/cuda/chains.h"

namespace spmdrun::cuda {
namespace {

// A few microseconds of a recent GPU, by its data sheet.
constexpr double kMaxLightElements = 1 << 20;
constexpr double kMultiplicationsPerElement = 128;

double elements_of(const Lines& lines) { return 1.0 * lines.outer * lines.length * lines.inner; }

double work_of(const ElementwiseKernel& map) {
  double elements = 1;
  for (int d = 0; d < map.ndim; ++d) elements *= map.shape[d];
  return elements;
}
double work_of(const IotaKernel& iota) { return iota.count; }
double work_of(const ReduceKernel& reduce) { return elements_of(reduce.lines); }
double work_of(const ScanKernel& scan) { return elements_of(scan.lines); }
double work_of(const TopKKernel& top) { return elements_of(top.lines); }
double work_of(const IndexKernel& index) {
  return elements_of({index.table.outer, index.table.length + index.entries, index.table.inner});
}
double work_of(const MatmulKernel& product) {
  const double m = product.m;
  const double n = product.n;
  const double k = product.k;
  return product.batch * std::max({m * n, m * k, k * n, m * n * k / kMultiplicationsPerElement});
}

// Each names all the fields, so that a new one stops the build here.
auto fields_of(const Lines& lines) {
  const auto& [outer, length, inner] = lines;
  return std::tuple(outer, length, inner);
}
auto fields_of(const IotaKernel& iota) {
  const auto& [count, out] = iota;
  return std::tuple(count, out);
}
auto fields_of(const ReduceKernel& reduce) {
  const auto& [op, lines, in, dtype, out, out_dtype] = reduce;
  return std::tuple(op, fields_of(lines), in, dtype, out, out_dtype);
}
auto fields_of(const MatrixOperand& matrix) {
  const auto& [data, transposed, leading, batch_stride] = matrix;
  return std::tuple(data, transposed, leading, batch_stride);
}
auto fields_of(const MatmulKernel& product) {
  const auto& [dtype, batch, m, n, k, a, b, out] = product;
  return std::tuple(dtype, batch, m, n, k, fields_of(a), fields_of(b), out);
}
auto fields_of(const IndexKernel& index) {
  const auto& [dtype, table, entries, indices, per_element, first, limit, in, out] = index;
  return std::tuple(dtype, fields_of(table), entries, indices, per_element, first, limit, in, out);
}
auto fields_of(const ScanKernel& scan) {
  const auto& [dtype, lines, reverse, in, out] = scan;
  return std::tuple(dtype, fields_of(lines), reverse, in, out);
}
auto fields_of(const TopKKernel& top) {
  const auto& [dtype, lines, k, in, out] = top;
  return std::tuple(dtype, fields_of(lines), k, in, out);
}
auto fields_of(const ElementwiseOperand& operand) {
  const auto& [data, dtype, strides, real, integer] = operand;
  return std::tuple(data, dtype, std::to_array(strides), same_bits<uint64_t>(real), integer);  // -0.0 is not 0.0
}
auto fields_of(const ElementwiseKernel& map) {
  const auto& [formula, arithmetic, ndim, shape, operands, out, out_dtype, out_strides] = map;
  return std::tuple(formula, arithmetic, ndim, std::to_array(shape), fields_of(operands[0]), fields_of(operands[1]),
                    fields_of(operands[2]), out, out_dtype, std::to_array(out_strides));
}

}  // namespace

std::vector<Command> commands_for(const Batch& batch, std::byte* scratch, const Features& features) {
  std::vector<Command> commands;
  commands.reserve(batch.kernels.size());
  for (size_t first = 0, end = 0; first < batch.kernels.size(); first = end) {
    end = first + 1;
    const Kernel& kernel = batch.kernels[first];
    if (const auto* product = std::get_if<MatmulKernel>(&kernel); product != nullptr && Blas::takes(*product)) {
      commands.push_back({*product, first, end});
      continue;
    }
    if (features.fusion || features.wide_loads) {
      const std::span<const Kernel> candidates(&kernel, features.fusion ? batch.kernels.size() - first : 1);
      if (const std::optional<ChainBody> chain = chain_of(candidates, features.wide_loads)) {
        end = first + chain->step_count;
        commands.push_back({Launch{chain->threads(), *chain}, first, end});
        continue;
      }
    }
    for (const Launch& launch : plan_launches(kernel, scratch, batch.reporters[first], features.wide_loads)) {
      commands.push_back({launch, first, end});
    }
  }
  return commands;
}

bool is_light(const Kernel& kernel) {
  return std::visit([](const auto& one) { return work_of(one); }, kernel) <= kMaxLightElements;
}

bool are_equal(const Kernel& a, const Kernel& b) {
  const auto is_in_b = [&]<class One>(const One& one) { return fields_of(one) == fields_of(std::get<One>(b)); };
  return a.index() == b.index() && std::visit(is_in_b, a);
}

}  // namespace spmdrun::cuda
