#include <algorithm>

#include "interpreter/backends/cuda/backends.h"
#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/backends/cuda/survey.h"
#include "support/diagnostic.h"

namespace spmdrun {

// The pool is there from the start, since every process must take part in asking whether it is sound.
CudaContext::CudaContext(Peers* peers) : peers_(peers), pool_(std::make_shared<cuda::DevicePool>(peers)) {}

std::unique_ptr<Backend> CudaContext::open(const Mesh& mesh, int max_gpus) {
  if (!pool_->is_sound_everywhere()) pool_ = std::make_shared<cuda::DevicePool>(peers_);
  if (is_cuda_stuck()) {
    fail(ErrorCode::kBackendUnavailable, {}, "the cuda back end cannot run: NCCL has hung in an earlier program",
         "run this program in a new process, or use --backend cpu");
  }
  if (gpus_.empty()) {
    const CudaProperties survey = cuda::query_gpus();
    if (survey.gpus.empty()) {
      fail(ErrorCode::kBackendUnavailable, {}, "the cuda back end cannot run: " + survey.reason_for_none,
           "use --backend cpu");
    }
    gpus_ = survey.gpus;
  }
  if (peers_ != nullptr) return cuda::open_process_backend(mesh, gpus_, pool_, *peers_);
  return cuda::open_local_backend(mesh, std::span(gpus_).first(std::min<size_t>(gpus_.size(), max_gpus)), pool_);
}

void CudaContext::close() {
  pool_->is_sound_everywhere();
  pool_ = std::make_shared<cuda::DevicePool>(peers_);
}

bool is_cuda_stuck() { return cuda::NcclWatchdog::has_given_up(); }

}  // namespace spmdrun
