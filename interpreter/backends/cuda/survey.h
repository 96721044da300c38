#pragma once

#include "interpreter/backends/cuda/cuda_backend.h"

namespace spmdrun::cuda {

// query_cuda(), without looking for cuBLAS and NCCL.
CudaProperties query_gpus();

}  // namespace spmdrun::cuda
