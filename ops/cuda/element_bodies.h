// Bodies in which a thread moves or computes elements where they lie.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/cuda/quads.h"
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

// Does the work of four neighbouring threads of ElementwiseBody<float>, with wide loads and under 2^31 elements.
struct WideElementwiseBody {
  ElementwiseKernel map;

  bool is_possible() const {
    const int last = map.ndim - 1;
    const auto has_quads = [&](DType type, const void* data, const int64_t* strides) {
      return fits_in_quads(type) && strides[last] == 1 && starts_a_quad(type, data) &&
             std::all_of(strides, strides + last, [](int64_t stride) { return stride % kQuad == 0; });
    };
    const auto suits = [&](const ElementwiseOperand& in) {
      return in.data == nullptr || (fits_in_quads(in.dtype) && in.strides[last] == 0) ||
             has_quads(in.dtype, in.data, in.strides);
    };
    return map.arithmetic == DType::kF32 && last >= 0 && map.shape[last] % kQuad == 0 &&
           has_quads(map.out_dtype, map.out, map.out_strides) &&
           std::all_of(map.operands, map.operands + operand_count(map.formula), suits);
  }

  SPMDRUN_ANYWHERE bool is_wide(const ElementwiseOperand& in) const {
    return in.data != nullptr && in.strides[map.ndim - 1] != 0;
  }

  template <ElementwiseOp kFormula>
  SPMDRUN_ANYWHERE static Quad apply_to_quads(const Quad& a, const Quad& b) {
    Quad result;
    for (int i = 0; i < kQuad; ++i) result.at[i] = apply(kFormula, a.at[i], b.at[i]);
    return result;
  }

  // Most formulas share one loop, which shifts the quads along so that they can stay in registers.
  SPMDRUN_ANYWHERE Quad result_of(Quad a, Quad b, Quad c) const {
    if (map.formula == ElementwiseOp::kCopy) return a;
    if (map.formula == ElementwiseOp::kAdd) return apply_to_quads<ElementwiseOp::kAdd>(a, b);
    if (map.formula == ElementwiseOp::kSub) return apply_to_quads<ElementwiseOp::kSub>(a, b);
    if (map.formula == ElementwiseOp::kMul) return apply_to_quads<ElementwiseOp::kMul>(a, b);
    SPMDRUN_NOT_UNROLLED
    for (int i = 0; i < kQuad; ++i) {
      a = {{a.at[1], a.at[2], a.at[3], apply(map.formula, a.at[0], b.at[0], c.at[0])}};
      b = {{b.at[1], b.at[2], b.at[3]}};
      c = {{c.at[1], c.at[2], c.at[3]}};
    }
    return a;
  }

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    int64_t in_at[3] = {};
    int64_t out_at = 0;
    auto element = static_cast<uint32_t>(thread * kQuad);
    SPMDRUN_NOT_UNROLLED
    for (int d = map.ndim - 1; d >= 0; --d) {
      const auto size = static_cast<uint32_t>(map.shape[d]);
      const uint32_t rest = d == 0 ? 0 : element / size;
      const int64_t i = element - rest * size;
      element = rest;
      for (int k = 0; k < 3; ++k) in_at[k] += i * map.operands[k].strides[d];
      out_at += i * map.out_strides[d];
    }
    const int count = operand_count(map.formula);
    Quad values[3];
    SPMDRUN_UNROLLED
    for (int k = 0; k < 3; ++k) {
      const ElementwiseOperand& in = map.operands[k];
      if (k < count && is_wide(in)) {
        values[k] = load_bits(in.dtype, in.data, in_at[k] / kQuad);
      } else if (k < count) {
        const float one = in.data != nullptr ? load_one(in.dtype, in.data, in_at[k]) : static_cast<float>(in.real);
        values[k] = {{one, one, one, one}};
      }
    }
    SPMDRUN_UNROLLED
    for (int k = 0; k < 3; ++k) {
      if (k < count && is_wide(map.operands[k])) values[k] = widen(map.operands[k].dtype, values[k]);
    }
    store_quad(map.out_dtype, map.out, out_at / kQuad, result_of(values[0], values[1], values[2]));
  }
  // NOLINTEND(modernize-avoid-c-arrays)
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

// For a few entries. A thread for each line of the table adds them in order.
struct ScatterAddBody {
  IndexKernel scatter;
  FaultReporter faults;

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, 1, scatter.table.inner);
    const Lines entries{scatter.table.outer, scatter.entries, scatter.table.inner};
    for (int64_t entry = 0; entry < scatter.entries; ++entry) {
      const int64_t from = flat_index(entries, position, entry);
      const int64_t row = table_row(scatter, from, entry, faults);
      if (row < 0 || row >= scatter.table.length) continue;
      const int64_t to = flat_index(scatter.table, position, row);
      const T sum = apply(ElementwiseOp::kAdd, load_element<T>(scatter.dtype, scatter.out, to),
                          load_element<T>(scatter.dtype, scatter.in, from));
      store_element(scatter.dtype, scatter.out, to, sum);
    }
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(scatter.dtype, *this, thread); }
};

}  // namespace spmdrun::cuda
