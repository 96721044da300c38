// The kernels that make indices or follow them.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "ops/cpu/kernels.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

constexpr int64_t kNotHeld = -1;

// Calls visit(element of the entries, element of the table or kNotHeld, count) for each run that one index chooses.
template <class Visit>
KernelFault follow_indices(const IndexKernel& kernel, const Visit& visit) {
  KernelFault fault;
  const Lines table = kernel.table;
  const int64_t run_length = kernel.per_element ? 1 : table.inner;
  int64_t at = 0;
  for (int64_t outer = 0; outer < table.outer; ++outer) {
    for (int64_t entry = 0; entry < kernel.entries; ++entry) {
      for (int64_t inner = 0; inner < table.inner; inner += run_length, at += run_length) {
        const int64_t index = kernel.indices[kernel.per_element ? at : entry];
        const bool allowed = index >= 0 && index < kernel.limit;
        if (!allowed && fault.kind == KernelFault::kNone) fault = {KernelFault::kIndexOutOfRange, index, kernel.limit};
        const bool held = allowed && index >= kernel.first && index - kernel.first < table.length;
        visit(at, held ? (outer * table.length + index - kernel.first) * table.inner + inner : kNotHeld, run_length);
      }
    }
  }
  return fault;
}

template <class T>
KernelFault scatter_add(const ScatterAddKernel& kernel) {
  const DType dtype = kernel.dtype;
  const TileLoop<T> add = loop_for<T>(ElementwiseOp::kAdd);
  return follow_indices(kernel, [&](int64_t entry, int64_t place, int64_t count) {
    if (place == kNotHeld) return;
    if (dtype == kDTypeOf<T>) {
      T* totals = static_cast<T*>(kernel.out) + place;
      return add(totals, static_cast<const T*>(kernel.in) + entry, nullptr, totals, count);
    }
    for (int64_t i = 0; i < count; ++i) {
      const T before = load_element<T>(dtype, kernel.out, place + i);
      store_element(dtype, kernel.out, place + i, before + load_element<T>(dtype, kernel.in, entry + i));
    }
  });
}

template <class T>
void top_k(const TopKKernel& kernel) {
  const Lines lines = kernel.lines;
  std::vector<T> scratch(lines.length);
  std::vector<int64_t> order(lines.length);
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (int64_t inner = 0; inner < lines.inner; ++inner) {
      const std::byte* line = element_at(kernel.in, kernel.dtype, outer * lines.length * lines.inner + inner);
      const T* values = load_tile(kernel.dtype, line, lines.inner, lines.length, scratch.data());
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + kernel.k, order.end(),
                        [values](int64_t a, int64_t b) { return ranks_before(values[a], a, values[b], b); });
      for (int64_t i = 0; i < kernel.k; ++i) kernel.out[(outer * kernel.k + i) * lines.inner + inner] = order[i];
    }
  }
}

}  // namespace

template <>
KernelFault run(const IotaKernel& kernel, Threads& /*threads*/) {
  std::iota(kernel.out, kernel.out + kernel.count, int64_t{0});
  return {};
}

template <>
KernelFault run(const TakeKernel& kernel, Threads& /*threads*/) {
  const DType dtype = kernel.dtype;
  return follow_indices(kernel, [&](int64_t entry, int64_t place, int64_t count) {
    const auto bytes = static_cast<size_t>(count * byte_size(dtype));
    if (place == kNotHeld) {
      std::memset(element_at(kernel.out, dtype, entry), 0, bytes);
    } else {
      std::memcpy(element_at(kernel.out, dtype, entry), element_at(kernel.in, dtype, place), bytes);
    }
  });
}

template <>
KernelFault run(const ScatterAddKernel& kernel, Threads& /*threads*/) {
  std::memset(kernel.out, 0, kernel.table.outer * kernel.table.length * kernel.table.inner * byte_size(kernel.dtype));
  return with_arithmetic(kernel.dtype, [&](auto zero) { return scatter_add<decltype(zero)>(kernel); });
}

template <>
KernelFault run(const TopKKernel& kernel, Threads& /*threads*/) {
  with_arithmetic(kernel.dtype, [&](auto zero) { top_k<decltype(zero)>(kernel); });
  return {};
}

}  // namespace spmdrun::cpu
