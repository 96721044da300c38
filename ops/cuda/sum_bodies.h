// Bodies that reduce many elements. The order depends on the shape alone, so a result repeats bit for bit.
#pragma once

#include <cstdint>
#include <limits>

#include "ops/cuda/element_bodies.h"
#include "ops/cuda/quads.h"
#include "ops/ir/arithmetic.h"
#include "ops/ir/element.h"
#include "placement/placement.h"

namespace spmdrun::cuda {

// Kahan's compensated sum, whose error does not grow with the number of terms.
template <class T>
struct RunningSum {
  T total = 0;
  T excess = 0;

  SPMDRUN_ANYWHERE void add(T term) {
    if constexpr (std::is_integral_v<T>) {
      total = apply(ElementwiseOp::kAdd, total, term);
    } else {
      const T corrected = term - excess;
      const T next = total + corrected;
      excess = (next - total) - corrected;
      if (!std::isfinite(excess)) excess = 0;  // or an infinite sum would turn into NaN
      total = next;
    }
  }

  SPMDRUN_ANYWHERE void join(ReduceOp op, T term) {
    if (op == ReduceOp::kSum) return add(term);
    total = op == ReduceOp::kMax ? apply(ElementwiseOp::kMaximum, total, term)
                                 : apply(ElementwiseOp::kMinimum, total, term);
  }
};

// To [outer, parts, inner]. Part p takes elements p, p + parts, ..., so that neighbouring threads read neighbours.
struct ReduceBody {
  ReduceKernel reduce;
  int64_t parts = 1;

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, parts, reduce.lines.inner);
    RunningSum<T> result{identity_of<T>(reduce.op, reduce.dtype)};
    for (int64_t i = position.along; i < reduce.lines.length; i += parts) {
      result.join(reduce.op, load_element<T>(reduce.dtype, reduce.in, flat_index(reduce.lines, position, i)));
    }
    store_element(reduce.out_dtype, reduce.out, thread, result.total);
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(reduce.dtype, *this, thread); }
};

// Does the work of four neighbouring threads of ReduceBody, in their order, with wide loads.
struct WideReduceBody {
  static constexpr int kLoadsUnderWay = 4;

  ReduceKernel reduce;
  int64_t parts = 1;

  bool is_possible() const {
    return fits_in_quads(reduce.dtype) && is_float(reduce.dtype) && fits_in_quads(reduce.out_dtype) &&
           starts_a_quad(reduce.dtype, reduce.in) && parts * reduce.lines.inner % kQuad == 0 &&
           reduce.lines.length * reduce.lines.inner % kQuad == 0;
  }

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  template <ReduceOp kOp>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    // In quads.
    const int64_t stride = parts * reduce.lines.inner / kQuad;
    const int64_t size = reduce.lines.length * reduce.lines.inner / kQuad;
    const int64_t end = (thread / stride + 1) * size;
    RunningSum<float> results[kQuad];
    for (RunningSum<float>& result : results) result.total = identity_of<float>(kOp, DType::kF32);
    for (int64_t at = end - size + thread % stride; at < end; at += kLoadsUnderWay * stride) {
      Quad bits[kLoadsUnderWay];
      SPMDRUN_UNROLLED
      for (int k = 0; k < kLoadsUnderWay; ++k) {
        if (at + k * stride < end) bits[k] = load_bits(reduce.dtype, reduce.in, at + k * stride);
      }
      SPMDRUN_UNROLLED
      for (int k = 0; k < kLoadsUnderWay; ++k) {
        if (at + k * stride >= end) break;
        const Quad values = widen(reduce.dtype, bits[k]);
        for (int i = 0; i < kQuad; ++i) results[i].join(kOp, values.at[i]);
      }
    }
    SPMDRUN_UNROLLED
    for (int i = 0; i < kQuad; ++i) store_one(reduce.out_dtype, reduce.out, thread * kQuad + i, results[i].total);
  }
  // NOLINTEND(modernize-avoid-c-arrays)

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    if (reduce.op == ReduceOp::kSum) return run<ReduceOp::kSum>(thread);
    if (reduce.op == ReduceOp::kMax) return run<ReduceOp::kMax>(thread);
    run<ReduceOp::kMin>(thread);
  }
};

// A thread for each of the `parts` stretches of a line. A first launch writes each one's total, and a second the sums.
struct ScanBody {
  ScanKernel scan;
  int64_t parts = 1;
  int64_t stretch = 0;
  void* totals = nullptr;  // [outer, parts, inner] of the arithmetic type
  bool totals_only = false;

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, parts, scan.lines.inner);
    RunningSum<T> sum;
    for (int64_t back = totals_only ? 0 : position.along; back > 0; --back) {
      sum.add(static_cast<const T*>(totals)[thread - back * scan.lines.inner]);
    }
    for (int64_t i = position.along * stretch; i < (position.along + 1) * stretch && i < scan.lines.length; ++i) {
      const int64_t at = flat_index(scan.lines, position, scan.reverse ? scan.lines.length - 1 - i : i);
      sum.add(load_element<T>(scan.dtype, scan.in, at));
      if (!totals_only) store_element(scan.dtype, scan.out, at, sum.total);
    }
    if (totals_only) static_cast<T*>(totals)[thread] = sum.total;
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(scan.dtype, *this, thread); }
};

// Reduces the buffers of the ranks that share a GPU, pairwise, with a thread for each element.
struct CombineBody {
  static constexpr int kFew = 32;
  static constexpr int kMaxDepth = 32;

  ReduceOp op = ReduceOp::kSum;
  DType dtype = DType::kF32;
  int source_count = 0;
  const void* few[kFew] = {};         // NOLINT(modernize-avoid-c-arrays)
  const void* const* many = nullptr;  // in device memory, in place of `few` if they are too few
  int64_t offset = 0;                 // of the first element in each source
  void* out = nullptr;

  template <class T>
  SPMDRUN_ANYWHERE T join(T a, T b) const {
    if (op == ReduceOp::kSum) return apply(ElementwiseOp::kAdd, a, b);
    return op == ReduceOp::kMax ? apply(ElementwiseOp::kMaximum, a, b) : apply(ElementwiseOp::kMinimum, a, b);
  }

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    T subtrees[kMaxDepth];  // NOLINT(modernize-avoid-c-arrays)
    int depth = 0;
    T value = 0;
    for (int i = 0; i < source_count; ++i) {
      value = load_element<T>(dtype, many != nullptr ? many[i] : few[i], offset + thread);
      // Each trailing 1 of i closes a subtree, and the last source closes them all.
      for (int bits = i; depth > 0 && ((bits & 1) != 0 || i == source_count - 1); bits >>= 1) {
        value = join(subtrees[--depth], value);
      }
      subtrees[depth++] = value;
    }
    store_element(dtype, out, thread, value);
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(dtype, *this, thread); }
};

// NCCL's max and min of floats drop a NaN. Its max and min of these integers keep it.
// NCCL has no 16-bit integer, so those floats have the keys of f32.
constexpr DType order_key_type(DType dtype) { return dtype == DType::kF64 ? DType::kI64 : DType::kI32; }

// A thread for each element turns a float into a signed integer of the same order, or back. A NaN becomes the integer
// that wins `op`, which turns back into a NaN.
struct OrderKeyBody {
  enum Direction : uint8_t { kToKeys, kFromKeys };

  Direction direction = kToKeys;
  ReduceOp op = ReduceOp::kMax;
  DType dtype = DType::kF32;
  const void* in = nullptr;
  void* out = nullptr;

  template <class Float, class Key>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    constexpr Key kGreatest = std::numeric_limits<Key>::max();
    // The bits of negative floats grow as the floats fall, so all but the sign are inverted.
    const auto flipped = [](Key bits) { return bits < 0 ? bits ^ kGreatest : bits; };
    if (direction == kFromKeys) {
      return store_element(dtype, out, thread, same_bits<Float>(flipped(static_cast<const Key*>(in)[thread])));
    }
    const auto value = load_element<Float>(dtype, in, thread);
    const Key winner = op == ReduceOp::kMax ? kGreatest : ~kGreatest;
    static_cast<Key*>(out)[thread] = value != value ? winner : flipped(same_bits<Key>(value));
  }

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    dtype == DType::kF64 ? run<double, int64_t>(thread) : run<float, int32_t>(thread);
  }
};

}  // namespace spmdrun::cuda
