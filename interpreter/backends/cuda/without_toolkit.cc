// The CUDA back end of a build that found no CUDA Toolkit.
#include "interpreter/backends/cuda/cuda_backend.h"
#include "support/diagnostic.h"

namespace spmdrun {

CudaProperties query_cuda() { return {.reason_for_none = "this spmdrun was built without the CUDA Toolkit"}; }

int usable_gpu_count() { return 0; }
std::string why_no_cublas() { return query_cuda().reason_for_none; }
std::string why_no_nccl() { return query_cuda().reason_for_none; }

CudaContext::CudaContext(Peers* peers) : peers_(peers) {}

std::unique_ptr<Backend> CudaContext::open(const Mesh& /*mesh*/, int /*max_gpus*/) {
  fail(ErrorCode::kBackendUnavailable, {}, "the cuda back end cannot run: " + query_cuda().reason_for_none,
       "use --backend cpu, or install the CUDA Toolkit and NCCL, set CUDA_HOME and build again");
}

void CudaContext::close() {}

bool is_cuda_stuck() { return false; }

}  // namespace spmdrun
