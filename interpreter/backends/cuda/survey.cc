#include "interpreter/backends/cuda/survey.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include "interpreter/backends/cuda/blas.h"
#include "interpreter/backends/cuda/nccl_library.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace cuda {
namespace {

// The kernels are compiled for this generation and later ones.
constexpr int kOldestComputeMajor = 8;

std::string version_text(int code) { return code == 0 ? "" : fmt::format("{}.{}", code / 1000, code % 1000 / 10); }

std::string why_no_gpu(cudaError_t status, const CudaProperties& survey) {
  if (status == cudaSuccess || status == cudaErrorNoDevice) return "the NVIDIA driver shows no GPU";
  if (status == cudaErrorStubLibrary) return "the libcuda.so that was found is the toolkit's stub, not a driver";
  if (survey.driver_version.empty()) return "no NVIDIA driver was found";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver supports CUDA {}, and this build needs {}", survey.driver_version,
                       survey.runtime_version);
  }
  return fmt::format("CUDA did not start: {} ({})", cudaGetErrorString(status), cudaGetErrorName(status));
}

std::string version_or_nothing(std::string (*version)()) {
  try {
    return version();
  } catch (const Failure&) {
    return "";
  }
}

std::string why_no_version(std::string (*version)()) {
  try {
    version();
    return "";
  } catch (const Failure& failure) {
    return failure.what();
  }
}

}  // namespace

CudaProperties query_gpus() {
  CudaProperties survey{.runtime_version = version_text(CUDART_VERSION)};
  int driver = 0;
  if (cudaDriverGetVersion(&driver) == cudaSuccess) survey.driver_version = version_text(driver);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  std::string reason = why_no_gpu(status, survey);
  for (int index = 0; status == cudaSuccess && index < count; ++index) {
    cudaDeviceProp gpu{};
    if (const cudaError_t asked = cudaGetDeviceProperties(&gpu, index); asked != cudaSuccess) {
      reason = why_no_gpu(asked, survey);
    } else if (gpu.major < kOldestComputeMajor) {
      reason = fmt::format("GPU {} ({}) has compute capability {}.{}, and the kernels need {}.0", index, gpu.name,
                           gpu.major, gpu.minor, kOldestComputeMajor);
    } else {
      survey.gpus.push_back({index, gpu.name, static_cast<int64_t>(gpu.totalGlobalMem), gpu.major, gpu.minor,
                             std::string(gpu.uuid.bytes, sizeof gpu.uuid.bytes)});
    }
  }
  if (survey.gpus.empty()) survey.reason_for_none = reason;
  return survey;
}

}  // namespace cuda

CudaProperties query_cuda() {
  CudaProperties survey = cuda::query_gpus();
  if (survey.gpus.empty()) return survey;
  survey.cublas_version = cuda::version_or_nothing(cuda::cublas_version);
  survey.nccl_version = cuda::version_or_nothing(cuda::nccl_version);
  return survey;
}

int usable_gpu_count() { return static_cast<int>(cuda::query_gpus().gpus.size()); }
std::string why_no_cublas() { return cuda::why_no_version(cuda::cublas_version); }
std::string why_no_nccl() { return cuda::why_no_version(cuda::nccl_version); }

}  // namespace spmdrun
