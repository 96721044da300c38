// What a device is asked to compute. Pointers are the device's own and need only their element's alignment. Unless
// strides are given, a tensor is row-major. A kernel's output is never empty, but what it reduces may be.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "ops/ir/attention.h"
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

constexpr int kMaxKernelInputs = 12;
constexpr int kMaxKernelOutputs = 6;

// The tensors of a kernel that has many. Those that it lacks are null.
struct KernelArguments {
  std::array<const void*, kMaxKernelInputs> inputs{};
  std::array<void*, kMaxKernelOutputs> outputs{};
  bool operator==(const KernelArguments&) const = default;
};

constexpr int kMaxFusedNodes = 80;
constexpr int kMaxFusedNumbers = 16;
constexpr int64_t kMaxFusedRowLength = int64_t{1} << 18;

// Elementwise steps over one shape, and reductions along its last dimension, whose intermediate values stay out of
// memory. Each node gives the very bits that its own ElementwiseKernel or ReduceKernel would give on the same device,
// because the audit replays a run unfused. No node can fault.
struct FusedComputation {
  // One element for each of `shape`. A per-row tensor has a stride of 0 along the last dimension.
  struct Tensor {
    DType dtype = DType::kF32;
    std::array<int64_t, kMaxKernelDims> strides{};  // in elements; 0 broadcasts
  };
  struct Node {
    enum Kind : uint8_t {
      kLoad,         // of input `argument`. Each input has one
      kNumber,       // number `argument`, which its one user takes in its own arithmetic. It counts as per-row
      kElementwise,  // as op::Elementwise. A per-row operand of a node that is not is broadcast
      kReduce,       // of each row of its operand, which is not per-row and has the same type
    };
    Kind kind = kLoad;
    DType dtype = DType::kF32;  // its value is rounded to this, as a store would round it
    bool is_per_row = false;    // it has one element for each row. Only a kNumber is, unless `reduces_rows`
    ElementwiseOp formula = ElementwiseOp::kCopy;
    DType arithmetic = DType::kF32;
    ReduceOp op = ReduceOp::kSum;
    std::array<int, 3> operands = {-1, -1, -1};  // earlier nodes
    int argument = -1;
    int output = -1;  // in which it is stored, if any
  };

  std::vector<int64_t> shape;  // at least one dimension, and none is empty
  bool reduces_rows = false;   // then a row has at most kMaxFusedRowLength elements
  std::vector<Tensor> inputs;
  // All are row-major. One may be the same memory as an input with the same strides and size of element, and then no
  // node after its own uses that input's load.
  std::vector<Tensor> outputs;
  std::vector<Node> nodes;

  int64_t elements() const;
};

struct FusedKernel : KernelArguments {
  struct Number {
    double real = 0;
    int64_t integer = 0;
    bool operator==(const Number& other) const;  // -0.0 is not 0.0
  };

  std::shared_ptr<const FusedComputation> computation;
  std::array<Number, kMaxFusedNumbers> numbers{};
  bool operator==(const FusedKernel&) const = default;
};

// The sizes and strides of op::Attention or op::AttentionGrad. There are heads() pairs of k and v, and each serves
// group() matrices of q. No size is zero, and no output overlaps an input.
struct AttentionProblem {
  // The elements of a row are neighbours, except in the mask.
  struct Tensor {
    std::array<int64_t, kMaxKernelDims> batch_strides{};  // in elements; 0 broadcasts
    int64_t row_stride = 0;                               // at least a row's length, except in the mask
  };
  // Indices into `inputs` and KernelArguments::inputs.
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kOutputGradient, kInputCount };

  AttentionOptions options;
  DType dtype = DType::kF32;  // a float type: of every tensor but the mask
  std::vector<int64_t> batch;
  int group_dims = 0;  // the last of `batch`, along which k, v and their gradients have strides of 0
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;        // of a row of q or k
  int64_t value_depth = 0;  // of a row of v or the result
  bool has_mask = false;
  DType mask_dtype = DType::kBool;  // or `dtype`, or f32
  int64_t mask_column_stride = 0;
  std::array<Tensor, kInputCount> inputs;
  // The result; or the gradients of q, k and v, at kQuery, kKey and kValue.
  std::array<Tensor, 3> outputs;

  int64_t heads() const;
  int64_t group() const;
  // Where the matrix of one member of a head's group starts, in elements.
  int64_t offset(const Tensor& tensor, int64_t head, int64_t member) const;
};

// Neither stores the scores, so their memory is at most linear in the number of keys. They compute in
// arithmetic_type(dtype), but may round the weights and the scores' gradients to `dtype` before a product.
struct AttentionKernel : KernelArguments {
  std::shared_ptr<const AttentionProblem> problem;
  bool operator==(const AttentionKernel&) const = default;
};
struct AttentionGradKernel : AttentionKernel {};

// The runtime fills in the pointers.
using Kernel = std::variant<ElementwiseKernel, IotaKernel, ReduceKernel, MatmulKernel, TakeKernel, ScatterAddKernel,
                            ScanKernel, TopKKernel, FusedKernel, AttentionKernel, AttentionGradKernel>;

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
