// Finds the GPUs, and opens back ends on them.
#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>

#include "interpreter/backends/cuda/backends.h"
#include "interpreter/backends/cuda/blas.h"
#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/backends/cuda/nccl_library.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

// The kernels are compiled for this generation and later ones.
constexpr int kOldestComputeMajor = 8;

std::string version_text(int code) { return code == 0 ? "" : fmt::format("{}.{}", code / 1000, code % 1000 / 10); }

std::string why_no_gpu(cudaError_t status, const CudaProperties& found) {
  if (status == cudaSuccess || status == cudaErrorNoDevice) return "the NVIDIA driver shows no GPU";
  if (status == cudaErrorStubLibrary) return "the libcuda.so that was found is the toolkit's stub, not a driver";
  if (found.driver_version.empty()) return "no NVIDIA driver was found";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver supports CUDA {}, and this build needs {}", found.driver_version,
                       found.runtime_version);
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

// query_cuda(), without looking for cuBLAS and NCCL.
CudaProperties query_gpus() {
  CudaProperties found{.runtime_version = version_text(CUDART_VERSION)};
  int driver = 0;
  if (cudaDriverGetVersion(&driver) == cudaSuccess) found.driver_version = version_text(driver);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  std::string reason = why_no_gpu(status, found);
  for (int index = 0; status == cudaSuccess && index < count; ++index) {
    cudaDeviceProp gpu{};
    if (const cudaError_t asked = cudaGetDeviceProperties(&gpu, index); asked != cudaSuccess) {
      reason = why_no_gpu(asked, found);
    } else if (gpu.major < kOldestComputeMajor) {
      reason = fmt::format("GPU {} ({}) has compute capability {}.{}, and the kernels need {}.0", index, gpu.name,
                           gpu.major, gpu.minor, kOldestComputeMajor);
    } else {
      found.gpus.push_back({index, gpu.name, static_cast<int64_t>(gpu.totalGlobalMem), gpu.major, gpu.minor,
                            std::string(gpu.uuid.bytes, sizeof gpu.uuid.bytes)});
    }
  }
  if (found.gpus.empty()) found.reason_for_none = reason;
  return found;
}

}  // namespace

CudaProperties query_cuda() {
  CudaProperties found = query_gpus();
  if (found.gpus.empty()) return found;
  found.cublas_version = version_or_nothing(cuda::cublas_version);
  found.nccl_version = version_or_nothing(cuda::nccl_version);
  return found;
}

int usable_gpu_count() { return static_cast<int>(query_gpus().gpus.size()); }
std::string why_no_cublas() { return why_no_version(cuda::cublas_version); }
std::string why_no_nccl() { return why_no_version(cuda::nccl_version); }

// The pool is there from the start, since every process must take part in asking whether it can be reused.
CudaContext::CudaContext(Peers* peers) : peers_(peers), pool_(std::make_shared<cuda::DevicePool>(peers)) {}

std::unique_ptr<Backend> CudaContext::open(const Mesh& mesh, int max_gpus) {
  if (!pool_->is_reusable_everywhere()) pool_ = std::make_shared<cuda::DevicePool>(peers_);
  if (is_cuda_stuck()) {
    fail(ErrorCode::kBackendUnavailable, {}, "the cuda back end cannot run: NCCL has hung in an earlier program",
         "run this program in a new process, or use --backend cpu");
  }
  if (gpus_.empty()) {
    const CudaProperties found = query_gpus();
    if (found.gpus.empty()) {
      fail(ErrorCode::kBackendUnavailable, {}, "the cuda back end cannot run: " + found.reason_for_none,
           "use --backend cpu");
    }
    gpus_ = found.gpus;
  }
  if (peers_ != nullptr) return cuda::open_process_backend(mesh, gpus_, pool_, *peers_);
  return cuda::open_local_backend(mesh, std::span(gpus_).first(std::min<size_t>(gpus_.size(), max_gpus)), pool_);
}

void CudaContext::close() {
  pool_->is_reusable_everywhere();
  pool_ = std::make_shared<cuda::DevicePool>(peers_);
}

bool is_cuda_stuck() { return cuda::NcclWatchdog::has_given_up(); }

}  // namespace spmdrun
