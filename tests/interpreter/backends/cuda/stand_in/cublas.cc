// cuBLAS's calls, column-major as its manual gives them.
#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ops/ir/element.h"
#include "tests/interpreter/backends/cuda/stand_in/machine.h"

using namespace spmdrun;
using namespace spmdrun::stand_in;

struct cublasContext {
  int gpu = 0;
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

namespace {

template <class Body>
cublasStatus_t with_handle(cublasHandle_t handle, Body body) {
  return guarded(CUBLAS_STATUS_INVALID_VALUE, [&] {
    require(handle->gpu == current_gpu(), "a cuBLAS handle of another GPU");
    if (machine().gpus[handle->gpu].fault != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
    body();
    return CUBLAS_STATUS_SUCCESS;
  });
}

DType dtype_of(cudaDataType type) {
  if (type == CUDA_R_64F) return DType::kF64;
  if (type == CUDA_R_32F) return DType::kF32;
  require(type == CUDA_R_16BF || type == CUDA_R_16F, "a type that cuBLAS does not multiply");
  return type == CUDA_R_16BF ? DType::kBF16 : DType::kF16;
}

// op(data), of `rows` by `columns`.
struct Matrix {
  const void* data;
  bool transposed;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;

  int64_t at(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed ? row * leading + column : column * leading + row);
  }
  size_t bytes(int64_t batches, DType type) const {
    return static_cast<size_t>(at(batches - 1, rows - 1, columns - 1) + 1) * byte_size(type);
  }
};

struct Product {
  DType type;
  int64_t batches;
  Matrix a;
  Matrix b;
  Matrix c;
  DType c_type;

  std::vector<int64_t> kind() const {
    std::vector<int64_t> fields = {static_cast<int64_t>(type), static_cast<int64_t>(c_type), batches};
    for (const Matrix& matrix : {a, b, c}) {
      const auto alignment = static_cast<int64_t>(reinterpret_cast<uintptr_t>(matrix.data) % 256);
      fields.insert(fields.end(),
                    {alignment, matrix.transposed, matrix.rows, matrix.columns, matrix.leading, matrix.stride});
    }
    return fields;
  }

  template <class T>
  std::function<void()> bind(const void* alpha, const void* beta) const {
    return [product = *this, factors = std::pair(*static_cast<const T*>(alpha), *static_cast<const T*>(beta))] {
      product.run<T>(factors.first, factors.second);
    };
  }

  // The term at which each sum starts. cuBLAS chooses its kernel, and so its order, by the operands' alignment.
  int64_t first_term() const {
    uintptr_t turn = machine().settings.products_vary ? ++machine().products_run : 0;
    for (const Matrix& matrix : {a, b, c}) turn = turn * 3 + reinterpret_cast<uintptr_t>(matrix.data) % 256 / 16;
    return static_cast<int64_t>(turn * 7919 % a.columns);  // far apart, also in a long sum
  }

  template <class T>
  void run(T alpha, T beta) const {
    const int64_t first = first_term();
    std::vector<T> right(b.rows * b.columns);
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int64_t i = 0; i < std::ssize(right); ++i) {
        right[i] = load_element<T>(type, b.data, b.at(batch, i % b.rows, i / b.rows));
      }
      for (int64_t top = 0; top < c.rows; top += kBand) run_band(batch, top, first, right, alpha, beta);
    }
  }

  // A fixed number of rows at once, which the compiler vectorises.
  static constexpr int64_t kBand = 16;
  template <class T>
  void run_band(int64_t batch, int64_t top, int64_t first, const std::vector<T>& right, T alpha, T beta) const {
    const int64_t rows = std::min(kBand, c.rows - top);
    std::vector<std::array<T, kBand>> left(a.columns);
    for (int64_t k = 0; k < a.columns; ++k) {
      for (int64_t row = 0; row < rows; ++row) left[k][row] = load_element<T>(type, a.data, a.at(batch, top + row, k));
    }
    for (int64_t column = 0; column < c.columns; ++column) {
      std::array<T, kBand> sums{};
      for (int64_t i = 0, k = first; i < a.columns; ++i, k = k + 1 < a.columns ? k + 1 : 0) {
        const T factor = right[column * b.rows + k];
        for (int64_t row = 0; row < kBand; ++row) sums[row] += left[k][row] * factor;
      }
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t at = c.at(batch, top + row, column);
        const T scaled = alpha * sums[row];
        store_element(c_type, const_cast<void*>(c.data), at,
                      beta == 0 ? scaled : scaled + beta * load_element<T>(c_type, c.data, at));
      }
    }
  }
};

void require_sound(const cublasContext& handle, const Product& product) {
  require_stream(handle.stream, handle.gpu);
  if (machine().gpus[handle.gpu].loaded_products.insert(product.kind()).second) {
    require(!has_collective(handle.gpu), "a new kind of product, which may load a kernel, behind a collective");
    require_no_capture();
  }
  require(handle.has_workspace, "a product with no workspace, which may allocate");
  require(!is_half(product.type) || (handle.mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) != 0,
          "a 16-bit product whose partial sums may be rounded");
  const auto& [type, batches, a, b, c, c_type] = product;
  for (const auto& [matrix, its_type] : {std::pair(a, type), std::pair(b, type), std::pair(c, c_type)}) {
    require(batches > 0 && matrix.rows > 0 && matrix.columns > 0, "an empty product");
    require(matrix.leading >= (matrix.transposed ? matrix.columns : matrix.rows), "a bad leading dimension");
    require_device_range(handle.gpu, matrix.data, matrix.bytes(batches, its_type), byte_size(its_type));
  }
  const bool follow_each_other = c.stride >= c.at(0, c.rows, c.columns - 1);
  const bool are_interleaved = c.stride >= c.rows && c.leading >= c.at(batches - 1, c.rows, 0);
  require(batches == 1 || follow_each_other || are_interleaved, "results that overlap each other");
  for (const Matrix& matrix : {a, b}) {
    require(!overlap(matrix.data, matrix.bytes(batches, type), c.data, c.bytes(batches, c_type)),
            "a result that overlaps an operand");
  }
}

}  // namespace

cublasStatus_t cublasGetProperty(libraryPropertyType /*type*/, int* value) {
  *value = 0;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? last_violation() : "a pretend fault";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return guarded(CUBLAS_STATUS_INVALID_VALUE, [&] {
    require(current_gpu() >= 0, "a call before cudaSetDevice");
    require_no_collective();
    if (machine().settings.cublas_fails) return CUBLAS_STATUS_NOT_INITIALIZED;
    ++machine().calls["cublasCreate"];
    *handle = new cublasContext{current_gpu()};
    ++machine().handles;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return with_handle(handle, [&] {
    require_no_collective();
    delete handle;
    --machine().handles;
  });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  return with_handle(handle, [&] {
    require_stream(streamId, handle->gpu);
    handle->stream = streamId;
    handle->has_workspace = false;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t workspaceSizeInBytes) {
  return with_handle(handle, [&] {
    require_device_range(handle->gpu, workspace, workspaceSizeInBytes, 256);
    handle->has_workspace = true;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return with_handle(handle, [&] {
    require((mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_DEFAULT_MATH, "a lossy math mode");
    handle->mode = mode;
  });
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                             int64_t m, int64_t n, int64_t k, const void* alpha, const void* A,
                                             cudaDataType Atype, int64_t lda, long long strideA, const void* B,
                                             cudaDataType Btype, int64_t ldb, long long strideB, const void* beta,
                                             void* C, cudaDataType Ctype, int64_t ldc, long long strideC,
                                             int64_t batchCount, cublasComputeType_t computeType,
                                             cublasGemmAlgo_t /*algo*/) {
  return with_handle(handle, [&] {
    ++machine().calls["cublasGemm"];
    const Product product{dtype_of(Atype),
                          batchCount,
                          {A, transa == CUBLAS_OP_T, m, k, lda, strideA},
                          {B, transb == CUBLAS_OP_T, k, n, ldb, strideB},
                          {C, false, m, n, ldc, strideC},
                          dtype_of(Ctype)};
    const bool wide = product.type == DType::kF64;
    const bool pedantic = !wide && computeType == CUBLAS_COMPUTE_32F_PEDANTIC;
    if (pedantic) ++machine().calls["cublasGemm, pedantic"];
    require(Btype == Atype && (Ctype == Atype || (is_half(product.type) && Ctype == CUDA_R_32F)) &&
                (pedantic || computeType == (wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F)),
            "types that do not go together");
    require_sound(*handle, product);
    enqueue_kernel(handle->stream, wide ? product.bind<double>(alpha, beta) : product.bind<float>(alpha, beta));
  });
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m,
                               int64_t n, int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda,
                               const void* B, cudaDataType Btype, int64_t ldb, const void* beta, void* C,
                               cudaDataType Ctype, int64_t ldc, cublasComputeType_t computeType,
                               cublasGemmAlgo_t algo) {
  return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta,
                                       C, Ctype, ldc, 0, 1, computeType, algo);
}

void* spmdrun::stand_in::find_cublas_symbol(const std::string& name) {
  static const std::map<std::string, void*> symbols = {SPMDRUN_EXPORT(cublasGetProperty),
                                                       SPMDRUN_EXPORT(cublasGetStatusString),
                                                       SPMDRUN_EXPORT(cublasCreate_v2),
                                                       SPMDRUN_EXPORT(cublasDestroy_v2),
                                                       SPMDRUN_EXPORT(cublasSetStream_v2),
                                                       SPMDRUN_EXPORT(cublasSetWorkspace_v2),
                                                       SPMDRUN_EXPORT(cublasSetMathMode),
                                                       SPMDRUN_EXPORT(cublasGemmEx_64),
                                                       SPMDRUN_EXPORT(cublasGemmStridedBatchedEx_64)};
  return symbols.at(name);
}
