#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <tuple>

#include "interpreter/backends/cuda/memory.h"
#include "interpreter/backends/cuda/stream.h"
#include "ops/cuda/launches.h"

struct cublasContext;

namespace spmdrun::cuda {

// Loads cuBLAS, or throws a Failure.
std::string cublas_version();

// Matrix products on one GPU's stream.
class Blas {
 public:
  Blas(Stream& stream, Memory& memory, bool tensor_cores);

  // False for what cuBLAS cannot multiply: integers, no terms, or rows that overlap.
  static bool takes(const MatmulKernel& product);
  void multiply(const Product& product);
  // Whether cuBLAS has already loaded its code for this product.
  bool has_run(const Product& product) const { return loaded_.contains(signature_of(product)); }

 private:
  // All that cuBLAS's choice of a kernel may depend on.
  using MatrixSignature = std::tuple<bool, int64_t, int64_t, uintptr_t>;
  using Signature = std::tuple<DType, DType, bool, int64_t, int64_t, int64_t, int64_t, MatrixSignature, MatrixSignature,
                               MatrixSignature>;

  static Signature signature_of(const Product& product);

  Stream& stream_;
  std::shared_ptr<cublasContext> handle_;
  bool tensor_cores_;
  std::set<Signature> loaded_;
};

}  // namespace spmdrun::cuda
