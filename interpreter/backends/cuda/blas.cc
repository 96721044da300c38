#include "interpreter/backends/cuda/blas.h"

#include <cublas_v2.h>
#include <fmt/core.h>

#include <array>
#include <utility>

#include "interpreter/backends/cuda/nvidia_library.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

// What NVIDIA recommends for Hopper. Without a workspace of ours, a product may allocate.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

struct Cublas {
  NvidiaLibrary library{fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR), "SPMDRUN_CUBLAS", "use --backend cpu"};
  SPMDRUN_IMPORT(cublasGetProperty);
  SPMDRUN_IMPORT(cublasGetStatusString);
  SPMDRUN_IMPORT(cublasCreate_v2);
  SPMDRUN_IMPORT(cublasDestroy_v2);
  SPMDRUN_IMPORT(cublasSetStream_v2);
  SPMDRUN_IMPORT(cublasSetWorkspace_v2);
  SPMDRUN_IMPORT(cublasSetMathMode);
  SPMDRUN_IMPORT(cublasGemmEx_64);
  SPMDRUN_IMPORT(cublasGemmStridedBatchedEx_64);
};

const Cublas& cublas() {
  static const Cublas loaded;
  return loaded;
}

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kDeviceError, {},
       fmt::format("cuBLAS failed while {}: {}", doing, cublas().cublasGetStatusString(status)), kDeviceErrorHelp);
}

cudaDataType data_type(DType type) {
  if (type == DType::kF64) return CUDA_R_64F;
  if (type == DType::kF32) return CUDA_R_32F;
  return type == DType::kBF16 ? CUDA_R_16BF : CUDA_R_16F;
}

// cuBLAS wants a stored row's length at least, even where there is only one row. 0 if the rows really overlap.
int64_t leading_dimension(const MatrixOperand& matrix, int64_t rows, int64_t columns) {
  if (matrix.transposed) std::swap(rows, columns);
  if (rows == 1) return columns;
  return matrix.leading < columns ? 0 : matrix.leading;
}

cublasOperation_t operation(const MatrixOperand& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

}  // namespace

std::string cublas_version() {
  int major = 0;
  int minor = 0;
  check(cublas().cublasGetProperty(MAJOR_VERSION, &major), "giving its version");
  check(cublas().cublasGetProperty(MINOR_VERSION, &minor), "giving its version");
  return fmt::format("{}.{}", major, minor);
}

Blas::Blas(Stream& stream, Memory& memory, bool tensor_cores) : stream_(stream), tensor_cores_(tensor_cores) {
  stream.select();
  cublasHandle_t handle = nullptr;
  check(cublas().cublasCreate_v2(&handle), "starting");
  handle_.reset(handle, [&stream](cublasHandle_t used) {
    if (stream.can_clean_up()) cublas().cublasDestroy_v2(used);
  });
  check(cublas().cublasSetStream_v2(handle, stream.handle()), "starting");  // forgets the workspace, so it comes first
  check(cublas().cublasSetWorkspace_v2(handle, memory.allocate(kWorkspaceBytes), kWorkspaceBytes), "starting");
  // The default mode, which has no TF32, and with every partial sum of a 16-bit product kept in f32.
  check(cublas().cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "starting");
}

bool Blas::takes(const MatmulKernel& product) {
  const auto& [dtype, batch, m, n, k, a, b, out] = product;
  return is_float(dtype) && batch * m * n > 0 && k > 0 && leading_dimension(a, m, k) > 0 &&
         leading_dimension(b, k, n) > 0;
}

Blas::Signature Blas::signature_of(const Product& product) {
  const auto& [dtype, batch, m, n, k, a, b, out] = product.matmul;
  const auto of_matrix = [](const MatrixOperand& matrix) {
    return MatrixSignature(matrix.transposed, matrix.leading, matrix.batch_stride,
                           reinterpret_cast<uintptr_t>(matrix.data) % 256);
  };
  const MatrixOperand result{out, false, product.out_leading, product.out_batch_stride};
  return {dtype, product.out_dtype, product.accumulates, batch, m, n, k, of_matrix(a), of_matrix(b), of_matrix(result)};
}

void Blas::multiply(const Product& product) {
  const auto& [dtype, batch, m, n, k, a, b, out] = product.matmul;
  const int64_t a_leading = leading_dimension(a, m, k);
  const int64_t b_leading = leading_dimension(b, k, n);

  const std::array<double, 2> as_doubles = {product.alpha, product.accumulates ? 1.0 : 0.0};
  const std::array<float, 2> as_floats = {static_cast<float>(as_doubles[0]), static_cast<float>(as_doubles[1])};
  const bool wide = dtype == DType::kF64;
  const void* alpha = wide ? static_cast<const void*>(&as_doubles[0]) : &as_floats[0];
  const void* beta = wide ? static_cast<const void*>(&as_doubles[1]) : &as_floats[1];
  // cuBLAS takes 16-bit operands to the tensor cores unless it is told to be pedantic.
  cublasComputeType_t compute = wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (is_half(dtype) && !tensor_cores_) compute = CUBLAS_COMPUTE_32F_PEDANTIC;
  const cudaDataType type = data_type(dtype);
  const cudaDataType out_type = data_type(product.out_dtype);

  // A new kind of product may load a kernel, and that waits with no deadline for any collective in flight.
  const Signature signature = signature_of(product);
  if (!loaded_.contains(signature)) stream_.wait_for_fences();
  stream_.throttle();
  // cuBLAS is column-major, and sees each matrix transposed: so b comes first.
  check(batch == 1 ? cublas().cublasGemmEx_64(handle_.get(), operation(b), operation(a), n, m, k, alpha, b.data, type,
                                              b_leading, a.data, type, a_leading, beta, out, out_type,
                                              product.out_leading, compute, CUBLAS_GEMM_DEFAULT)
                   : cublas().cublasGemmStridedBatchedEx_64(
                         handle_.get(), operation(b), operation(a), n, m, k, alpha, b.data, type, b_leading,
                         b.batch_stride, a.data, type, a_leading, a.batch_stride, beta, out, out_type,
                         product.out_leading, product.out_batch_stride, batch, compute, CUBLAS_GEMM_DEFAULT),
        "multiplying");
  loaded_.insert(signature);
}

}  // namespace spmdrun::cuda
