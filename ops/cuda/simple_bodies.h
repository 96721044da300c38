// The kernels that take one launch, and need neither scratch memory nor a fault reporter.
#pragma once

#include <cstdint>
#include <variant>

#include "ops/cuda/element_bodies.h"
#include "ops/cuda/sum_bodies.h"

namespace spmdrun::cuda {

// Holds the kernel, and says how many threads() to launch. A kernel that plan_calls() has no plan of its own for
// needs one of these, and a place in the list at the end.
template <class Chosen>
struct SimpleBody;

template <>
struct SimpleBody<IotaKernel> {
  IotaKernel iota;

  int64_t threads() const { return iota.count; }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { iota.out[thread] = thread; }
};

// A thread for each element of a product that cuBLAS cannot take.
template <>
struct SimpleBody<MatmulKernel> {
  MatmulKernel product;

  int64_t threads() const { return product.batch * product.m * product.n; }

  template <class T>
  SPMDRUN_ANYWHERE T entry(const MatrixOperand& matrix, int64_t batch, int64_t row, int64_t column) const {
    const int64_t within = matrix.transposed ? column * matrix.leading + row : row * matrix.leading + column;
    return load_element<T>(product.dtype, matrix.data, batch * matrix.batch_stride + within);
  }

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, product.m, product.n);
    RunningSum<T> sum;
    for (int64_t i = 0; i < product.k; ++i) {
      sum.add(apply(ElementwiseOp::kMul, entry<T>(product.a, position.outer, position.along, i),
                    entry<T>(product.b, position.outer, i, position.inner)));
    }
    store_element(product.dtype, product.out, thread, sum.total);
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(product.dtype, *this, thread); }
};

template <class... Others>
using WithSimpleBodies = std::variant<SimpleBody<IotaKernel>, SimpleBody<MatmulKernel>, Others...>;

}  // namespace spmdrun::cuda
