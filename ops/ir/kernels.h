// What a device is asked to compute. Pointers are the device's own and need only their element's alignment. Unless
// strides are given, a tensor is row-major. A kernel's output is never empty, but what it reduces may be.
#pragma once

#include <cstdint>
#include <variant>

#include "ops/ir/dtype.h"
#include "ops/ir/elementwise_op.h"
#include "placement/placement.h"

namespace spmdrun {

constexpr int kMaxKernelDims = 10;

// NOLINTBEGIN(modernize-avoid-c-arrays): GPU code cannot call the members of std::array
struct ElementwiseOperand {
  const void* data = nullptr;  // null: the operand is the number below
  DType dtype = DType::kF32;
  int64_t strides[kMaxKernelDims] = {};                    // in elements; 0 broadcasts
  double real = 0;                                         // if the arithmetic is f32 or f64
  int64_t integer = 0;                                     // if it is i64
  bool operator==(const ElementwiseOperand& other) const;  // -0.0 is not 0.0
};

// Also copies, packs, casts and fills. The output may be the same buffer as an operand with the same strides.
struct ElementwiseKernel {
  ElementwiseOp formula = ElementwiseOp::kCopy;
  DType arithmetic = DType::kF32;
  int ndim = 0;
  int64_t shape[kMaxKernelDims] = {};
  ElementwiseOperand operands[3];
  void* out = nullptr;
  DType out_dtype = DType::kF32;
  int64_t out_strides[kMaxKernelDims] = {};
  bool operator==(const ElementwiseKernel&) const = default;
};
// NOLINTEND(modernize-avoid-c-arrays)

struct IotaKernel {
  int64_t count = 0;
  int64_t* out = nullptr;
  bool operator==(const IotaKernel&) const = default;
};

// A tensor seen as [outer, length, inner].
struct Lines {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  bool operator==(const Lines&) const = default;
};

// To [outer, inner], in arithmetic_type(dtype), in an order that is the same on every run.
struct ReduceKernel {
  ReduceOp op = ReduceOp::kSum;
  Lines lines;
  const void* in = nullptr;
  DType dtype = DType::kF32;
  void* out = nullptr;
  DType out_dtype = DType::kF32;
  bool operator==(const ReduceKernel&) const = default;
};

// A batch of row-major matrices, or of their transposes.
struct MatrixOperand {
  const void* data = nullptr;
  bool transposed = false;
  int64_t leading = 1;       // elements from one stored row to the next; at least 1
  int64_t batch_stride = 0;  // in elements
  bool operator==(const MatrixOperand&) const = default;
};

// out[batch, m, n] = a[batch, m, k] @ b[batch, k, n], accumulated in arithmetic_type(dtype).
struct MatmulKernel {
  DType dtype = DType::kF32;
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixOperand a;
  MatrixOperand b;
  void* out = nullptr;
  bool operator==(const MatmulKernel&) const = default;
};

// See op::Indexing.
struct IndexKernel {
  DType dtype = DType::kF32;
  Lines table;
  int64_t entries = 0;
  const int64_t* indices = nullptr;
  bool per_element = false;
  int64_t first = 0;
  int64_t limit = 0;
  const void* in = nullptr;
  void* out = nullptr;
  bool operator==(const IndexKernel&) const = default;
};
struct TakeKernel : IndexKernel {};
// Zeroes the table first. The type is never a 16-bit float.
struct ScatterAddKernel : IndexKernel {};

// The running sum is kept in arithmetic_type(dtype).
struct ScanKernel {
  DType dtype = DType::kF32;
  Lines lines;
  bool reverse = false;
  const void* in = nullptr;
  void* out = nullptr;
  bool operator==(const ScanKernel&) const = default;
};

// To [outer, k, inner].
struct TopKKernel {
  DType dtype = DType::kF32;
  Lines lines;
  int64_t k = 1;
  const void* in = nullptr;
  int64_t* out = nullptr;
  bool operator==(const TopKKernel&) const = default;
};

// The runtime fills in `in` and `out`.
using Kernel = std::variant<ElementwiseKernel, IotaKernel, ReduceKernel, MatmulKernel, TakeKernel, ScatterAddKernel,
                            ScanKernel, TopKKernel>;

// A mistake of the program's that only its values show. The kernel goes on, and touches nothing out of bounds.
struct KernelFault {
  enum Kind : int32_t { kNone, kIndexOutOfRange, kDivisionByZero };
  Kind kind = kNone;
  int64_t index = 0;
  int64_t limit = 0;
};

// Whether it may meet a KernelFault.
bool can_fault(const Kernel& kernel);

// Drops dimensions of size 1, and joins those that follow one another in every tensor.
void merge_dimensions(ElementwiseKernel& kernel);

}  // namespace spmdrun
