// The kernels that make indices or follow them.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "ops/cpu/formulas.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/strips.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

constexpr int64_t kNotHeld = -1;

bool is_allowed(const IndexKernel& kernel, int64_t index) { return index >= 0 && index < kernel.limit; }

KernelFault first_fault(const IndexKernel& kernel) {
  const int64_t count = kernel.per_element ? kernel.table.outer * kernel.entries * kernel.table.inner : kernel.entries;
  const int64_t* const end = kernel.indices + count;
  const int64_t* found = std::find_if(kernel.indices, end, [&](int64_t index) { return !is_allowed(kernel, index); });
  return found == end ? KernelFault{} : KernelFault{KernelFault::kIndexOutOfRange, *found, kernel.limit};
}

// Calls visit(element of the entries, element of the table or kNotHeld, count) for each run that one index chooses, in
// rows [first, end) of the entries and in their columns [left, right).
template <class Visit>
void follow_indices(const IndexKernel& kernel, int64_t first, int64_t end, int64_t left, int64_t right,
                    const Visit& visit) {
  if (first == end) return;
  const Lines table = kernel.table;
  const int64_t run_length = kernel.per_element ? 1 : right - left;
  int64_t outer = first / kernel.entries;
  int64_t entry = first % kernel.entries;
  for (int64_t row = first; row < end; ++row) {
    for (int64_t inner = left; inner < right; inner += run_length) {
      const int64_t at = row * table.inner + inner;
      const int64_t index = kernel.indices[kernel.per_element ? at : entry];
      const bool held = is_allowed(kernel, index) && index >= kernel.first && index - kernel.first < table.length;
      visit(at, held ? (outer * table.length + index - kernel.first) * table.inner + inner : kNotHeld, run_length);
    }
    if (++entry < kernel.entries) continue;
    entry = 0;
    ++outer;
  }
}

template <class T>
void scatter_add(const ScatterAddKernel& kernel, Threads& threads) {
  const DType dtype = kernel.dtype;
  const TileLoop<T> add = loop_for<T>(ElementwiseOp::kAdd);
  const auto add_run = [&](int64_t entry, int64_t place, int64_t count) {
    if (place == kNotHeld) return;
    if (dtype == kDTypeOf<T>) {
      T* totals = static_cast<T*>(kernel.out) + place;
      return add(totals, static_cast<const T*>(kernel.in) + entry, nullptr, totals, count);
    }
    for (int64_t i = 0; i < count; ++i) {
      const T before = load_element<T>(dtype, kernel.out, place + i);
      store_element(dtype, kernel.out, place + i, before + load_element<T>(dtype, kernel.in, entry + i));
    }
  };
  share_strips({kernel.table.outer, kernel.entries, kernel.table.inner}, threads,
               [&](int64_t outer, int64_t left, int64_t count) {
                 follow_indices(kernel, outer * kernel.entries, (outer + 1) * kernel.entries, left, left + count,
                                add_run);
               });
}

template <class T>
void top_k(const TopKKernel& kernel, int64_t first, int64_t end) {
  const Lines lines = kernel.lines;
  std::vector<T> scratch(lines.length);
  std::vector<int64_t> order(lines.length);
  for (; first < end; ++first) {
    const int64_t outer = first / lines.inner;
    const int64_t inner = first % lines.inner;
    const std::byte* line = element_at(kernel.in, kernel.dtype, outer * lines.length * lines.inner + inner);
    const T* values = load_tile(kernel.dtype, line, lines.inner, lines.length, scratch.data());
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + kernel.k, order.end(),
                      [values](int64_t a, int64_t b) { return ranks_before(values[a], a, values[b], b); });
    for (int64_t i = 0; i < kernel.k; ++i) kernel.out[(outer * kernel.k + i) * lines.inner + inner] = order[i];
  }
}

}  // namespace

template <>
KernelFault run(const IotaKernel& kernel, Threads& /*threads*/) {
  std::iota(kernel.out, kernel.out + kernel.count, int64_t{0});
  return {};
}

template <>
KernelFault run(const TakeKernel& kernel, Threads& threads) {
  const DType dtype = kernel.dtype;
  const auto copy_run = [&](int64_t entry, int64_t place, int64_t count) {
    const auto bytes = static_cast<size_t>(count * byte_size(dtype));
    if (place == kNotHeld) {
      std::memset(element_at(kernel.out, dtype, entry), 0, bytes);
    } else {
      std::memcpy(element_at(kernel.out, dtype, entry), element_at(kernel.in, dtype, place), bytes);
    }
  };
  const KernelFault fault = first_fault(kernel);
  threads.share(kernel.table.outer * kernel.entries, grain_for(kernel.table.inner), [&](int64_t first, int64_t end) {
    follow_indices(kernel, first, end, 0, kernel.table.inner, copy_run);
  });
  return fault;
}

template <>
KernelFault run(const ScatterAddKernel& kernel, Threads& threads) {
  std::memset(kernel.out, 0, kernel.table.outer * kernel.table.length * kernel.table.inner * byte_size(kernel.dtype));
  with_arithmetic(kernel.dtype, [&](auto zero) { scatter_add<decltype(zero)>(kernel, threads); });
  return first_fault(kernel);
}

template <>
KernelFault run(const TopKKernel& kernel, Threads& threads) {
  threads.share(kernel.lines.outer * kernel.lines.inner, grain_for(kernel.lines.length),
                [&](int64_t first, int64_t end) {
                  with_arithmetic(kernel.dtype, [&](auto zero) { top_k<decltype(zero)>(kernel, first, end); });
                });
  return {};
}

}  // namespace spmdrun::cpu
