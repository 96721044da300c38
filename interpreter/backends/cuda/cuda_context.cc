// Finds the GPUs, and opens back ends on them.
#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "interpreter/backends/cuda/blas.h"
#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/backends/cuda/gpu_transport.h"
#include "interpreter/backends/cuda/nccl_library.h"
#include "interpreter/backends/cuda/nvrtc_library.h"
#include "interpreter/backends/cuda/rank_device.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

using cuda::DevicePool, cuda::FaultRecord, cuda::Gpu, cuda::Gpus, cuda::GpuTransport, cuda::RankDevice;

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

struct Loaded {
  std::string version;
  std::string error;
};
Loaded try_to_load(std::string (*version)()) try { return {.version = version()}; } catch (const Failure& failure) {
  return {.error = failure.what()};
}

// query_cuda(), without looking for the libraries.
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

std::string describe(int ranks, std::span<const GpuInfo> chosen) {
  std::vector<std::string> names;
  for (const GpuInfo& gpu : chosen) {
    if (std::ranges::find(names, gpu.name) == names.end()) names.push_back(gpu.name);
  }
  return fmt::format("{} rank{} on {} x {}", ranks, ranks == 1 ? "" : "s", chosen.size(), join_words(names, "and"));
}

std::vector<Gpu*> open_all(std::span<const GpuInfo> chosen, DevicePool& pool) {
  std::vector<Gpu*> gpus;
  for (const GpuInfo& gpu : chosen) gpus.push_back(&pool.open(gpu));
  return gpus;
}

// Runs all the ranks in this process.
class LocalBackend : public Backend {
 public:
  LocalBackend(const Mesh& mesh, std::span<const GpuInfo> chosen, std::shared_ptr<DevicePool> pool)
      : pool_(std::move(pool)),
        description_(describe(mesh.ranks(), chosen)),
        gpus_{mesh.ranks(), open_all(chosen, *pool_)},
        transport_(mesh, gpus_, *pool_) {
    for (Gpu* gpu : gpus_.all) faults_.push_back(allocate_fault_records(*gpu, mesh.ranks()));
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      devices_.emplace_back(rank, gpus_.of(rank), faults_[gpus_.position_of(rank)].get() + rank);
    }
  }

  std::string name() const override { return "cuda"; }
  std::string description() const override { return description_; }
  int workers() const override { return 1; }
  bool uses_host_memory() const override { return false; }
  bool is_deterministic() const override { return false; }

  void prepare(std::span<const AxisSet> groups, int64_t largest_reduction, Deadline deadline) override {
    for (Gpu* gpu : gpus_.all) gpu->stream.set_deadline(deadline);
    transport_.prepare(groups, largest_reduction);
    for (RankDevice& device : devices_) device.synchronize(deadline);  // drops the faults of a run that was abandoned
  }

  void set_last_resort(const LastResort& last_resort) override { pool_->watchdog().set_last_resort(last_resort); }

  Device& device(int rank) override { return devices_[rank]; }
  Transport& transport() override { return transport_; }

 private:
  std::shared_ptr<DevicePool> pool_;
  std::string description_;
  Gpus gpus_;
  std::vector<std::shared_ptr<FaultRecord>> faults_;  // on each GPU, a record for every rank
  std::deque<RankDevice> devices_;
  GpuTransport transport_;
  DevicePool::Lease lease_{*pool_};
};

}  // namespace

CudaProperties query_cuda() {
  CudaProperties found = query_gpus();
  if (found.gpus.empty()) return found;
  found.cublas_version = try_to_load(cuda::cublas_version).version;
  found.nccl_version = try_to_load(cuda::nccl_version).version;
  found.nvrtc_version = try_to_load(cuda::nvrtc_version).version;
  return found;
}

int usable_gpu_count() { return static_cast<int>(query_gpus().gpus.size()); }
std::string why_no_cublas() { return try_to_load(cuda::cublas_version).error; }
std::string why_no_nccl() { return try_to_load(cuda::nccl_version).error; }

// The pool is there from the start, since every process must take part in asking whether it can be reused.
CudaContext::CudaContext(Peers* peers) : peers_(peers), pool_(std::make_shared<DevicePool>(peers)) {}

std::unique_ptr<Backend> CudaContext::open(const Mesh& mesh, int max_gpus) {
  if (!pool_->is_reusable_everywhere()) pool_ = std::make_shared<DevicePool>(peers_);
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
  const int count = std::min({static_cast<int>(gpus_.size()), max_gpus, mesh.ranks()});
  return std::make_unique<LocalBackend>(mesh, std::span(gpus_).first(count), pool_);
}

void CudaContext::close() {
  pool_->is_reusable_everywhere();
  pool_ = std::make_shared<DevicePool>(peers_);
}

}  // namespace spmdrun
