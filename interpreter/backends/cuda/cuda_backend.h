#pragma once

#include <climits>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "interpreter/runtime/backend.h"
#include "interpreter/runtime/distributed/peers.h"
#include "placement/mesh.h"

namespace spmdrun {

struct GpuInfo {
  int index = 0;
  std::string name;
  int64_t memory_bytes = 0;
  int compute_major = 0;
  int compute_minor = 0;
  std::string uuid;  // as bytes
};

// A version is like "13.0", and empty if that part is missing.
struct CudaProperties {
  std::vector<GpuInfo> gpus;
  std::string reason_for_none;  // why `gpus` is empty
  std::string driver_version;   // the newest CUDA that the driver supports
  std::string runtime_version;  // built into this binary
  std::string cublas_version;
  std::string nccl_version;
  std::string nvrtc_version;
};

// Never throws, and takes about a millisecond where there is no driver. The libraries are looked for only if there is
// a GPU.
CudaProperties query_cuda();

// How many GPUs query_cuda() would list, without loading a library.
int usable_gpu_count();
// Each loads that library, and says why it cannot be used, or "" if it can.
std::string why_no_cublas();
std::string why_no_nccl();

namespace cuda {
class DevicePool;
}

// Opens CUDA back ends, one at a time. The GPUs and communicators of each are kept for the next, unless its program
// ended in an error.
class CudaContext {
 public:
  // With `peers`, a back end runs this process's rank alone, and every process makes the same calls.
  explicit CudaContext(Peers* peers = nullptr);

  // Throws the Failure `backend-unavailable`, with the reason, if there is no GPU that it can use.
  std::unique_ptr<Backend> open(const Mesh& mesh, int max_gpus = INT_MAX);
  // After the last back end: waits for the other processes, and destroys the communicators. Throws if a process is
  // lost. Without this call, communicators between processes are aborted.
  void close();

 private:
  [[maybe_unused]] Peers* peers_;  // unused in a build without the toolkit
  std::vector<GpuInfo> gpus_;
  std::shared_ptr<cuda::DevicePool> pool_;
};

// Whether a call of NCCL's has hung for good. It may hold the driver's locks, so nothing may call CUDA any more. CUDA's
// exit handlers may hang too, so end the process with _exit().
bool is_cuda_stuck();

}  // namespace spmdrun
