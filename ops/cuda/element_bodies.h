// Bodies in which a thread moves or computes elements where they lie.
#pragma once

#include <cstdint>

#include "ops/ir/arithmetic.h"
#include "ops/ir/element.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cuda {

// The first launch of a rank that met a KernelFault. It lives in device memory, and starts as zeros.
struct FaultRecord {
  unsigned long long launch = 0;  // the type that CUDA's atomics take
  unsigned long long index = 0;
  int64_t limit = 0;
  KernelFault::Kind kind = KernelFault::kNone;
  int32_t instruction = 0;
};

struct FaultReporter {
  FaultRecord* record = nullptr;
  unsigned long long launch = 0;  // never 0, and never the same twice
  int32_t instruction = 0;

  // Of several bad indices the greatest, as unsigned, is kept, so that the message does not depend on a race.
  SPMDRUN_ANYWHERE void report([[maybe_unused]] KernelFault::Kind kind, [[maybe_unused]] int64_t index = 0,
                               [[maybe_unused]] int64_t limit = 0) const {
#ifdef __CUDA_ARCH__
    const unsigned long long earlier = atomicCAS(&record->launch, 0ULL, launch);
    if (earlier == 0 || earlier == launch) atomicMax(&record->index, static_cast<unsigned long long>(index));
    if (earlier != 0) return;
    record->limit = limit;
    record->kind = kind;
    record->instruction = instruction;
#endif
  }
};

// A thread for each element. One kernel for each T, so that f32 does not pay for the registers of f64.
template <class T>
struct ElementwiseBody {
  ElementwiseKernel map;
  FaultReporter faults;

  SPMDRUN_ANYWHERE static T read(const ElementwiseOperand& operand, int64_t at) {
    if (operand.data != nullptr) return load_element<T>(operand.dtype, operand.data, at);
    return std::is_integral_v<T> ? static_cast<T>(operand.integer) : static_cast<T>(operand.real);
  }

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    int64_t a_at = 0;
    int64_t b_at = 0;
    int64_t c_at = 0;
    int64_t out_at = 0;
    for (int d = map.ndim - 1; d >= 0; --d) {
      const int64_t rest = d == 0 ? 0 : thread / map.shape[d];
      const int64_t i = thread - rest * map.shape[d];
      thread = rest;
      a_at += i * map.operands[0].strides[d];
      b_at += i * map.operands[1].strides[d];
      c_at += i * map.operands[2].strides[d];
      out_at += i * map.out_strides[d];
    }
    const T a = read(map.operands[0], a_at);
    const T b = operand_count(map.formula) > 1 ? read(map.operands[1], b_at) : 0;
    const T c = operand_count(map.formula) > 2 ? read(map.operands[2], c_at) : 0;
    if (divides_by_zero(map.formula, b)) faults.report(KernelFault::kDivisionByZero);
    store_element(map.out_dtype, map.out, out_at, apply(map.formula, a, b, c));
  }
};

// A place in a tensor seen as [outer, length, inner].
struct LineIndex {
  int64_t outer;
  int64_t along;
  int64_t inner;
};

SPMDRUN_ANYWHERE LineIndex line_index_of(int64_t flat, int64_t length, int64_t inner) {
  return {flat / inner / length, flat / inner % length, flat % inner};
}

SPMDRUN_ANYWHERE int64_t flat_index(const Lines& lines, const LineIndex& line, int64_t along) {
  return (line.outer * lines.length + along) * lines.inner + line.inner;
}

// Calls body.run<T>(thread), with T the arithmetic type of `type`.
template <class Body>
SPMDRUN_ANYWHERE void run_as(DType type, const Body& body, int64_t thread) {
  if (type == DType::kF64) return body.template run<double>(thread);
  if (is_float(type)) return body.template run<float>(thread);
  body.template run<int64_t>(thread);
}

// The row of the rank's table that an entry names, which may lie outside the table.
SPMDRUN_ANYWHERE int64_t table_row(const IndexKernel& kernel, int64_t flat, int64_t entry,
                                   const FaultReporter& faults) {
  const int64_t index = kernel.indices[kernel.per_element ? flat : entry];
  if (index >= 0 && index < kernel.limit) return index - kernel.first;
  faults.report(KernelFault::kIndexOutOfRange, index, kernel.limit);
  return -1;
}

// A thread for each taken element.
struct TakeBody {
  IndexKernel take;
  FaultReporter faults;

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, take.entries, take.table.inner);
    const int64_t row = table_row(take, thread, position.along, faults);
    const bool held = row >= 0 && row < take.table.length;
    const T value = held ? load_element<T>(take.dtype, take.in, flat_index(take.table, position, row)) : 0;
    store_element(take.dtype, take.out, thread, value);
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(take.dtype, *this, thread); }
};

// Each line of the table is cut into `parts` of `rows`. A thread owns one, and reads all the line's entries in order.
struct ScatterAddBody {
  IndexKernel scatter;
  int64_t parts = 1;
  int64_t rows = 0;
  FaultReporter faults;

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, parts, scatter.table.inner);
    const Lines entries{scatter.table.outer, scatter.entries, scatter.table.inner};
    const int64_t begin = position.along * rows;
    const int64_t end = begin + rows < scatter.table.length ? begin + rows : scatter.table.length;
    for (int64_t entry = 0; entry < scatter.entries; ++entry) {
      const int64_t from = flat_index(entries, position, entry);
      const int64_t row = table_row(scatter, from, entry, faults);
      if (row < begin || row >= end) continue;
      const int64_t to = flat_index(scatter.table, position, row);
      const T sum = apply(ElementwiseOp::kAdd, load_element<T>(scatter.dtype, scatter.out, to),
                          load_element<T>(scatter.dtype, scatter.in, from));
      store_element(scatter.dtype, scatter.out, to, sum);
    }
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(scatter.dtype, *this, thread); }
};

}  // namespace spmdrun::cuda
