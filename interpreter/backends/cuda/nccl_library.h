#pragma once

#include <nccl.h>

#include <string>

#include "interpreter/backends/cuda/nvidia_library.h"

namespace spmdrun::cuda {

constexpr const char* kNcclHelp =
    "run with NCCL_DEBUG=WARN to see NCCL's own messages, or run on one GPU with CUDA_VISIBLE_DEVICES=0";

struct Nccl {
  NvidiaLibrary library;
  SPMDRUN_IMPORT(ncclGetErrorString);
  SPMDRUN_IMPORT(ncclGetUniqueId);
  SPMDRUN_IMPORT(ncclCommInitRank);
  SPMDRUN_IMPORT(ncclCommGetAsyncError);
  SPMDRUN_IMPORT(ncclCommDestroy);
  SPMDRUN_IMPORT(ncclCommAbort);
  SPMDRUN_IMPORT(ncclGroupStart);
  SPMDRUN_IMPORT(ncclGroupEnd);
  SPMDRUN_IMPORT(ncclBroadcast);
  SPMDRUN_IMPORT(ncclReduce);
  SPMDRUN_IMPORT(ncclAllReduce);
  SPMDRUN_IMPORT(ncclAllGather);
  SPMDRUN_IMPORT(ncclReduceScatter);
  SPMDRUN_IMPORT(ncclSend);
  SPMDRUN_IMPORT(ncclRecv);
};

// These load NCCL. They throw the Failure `backend-unavailable` if it is missing or too old.
const Nccl& nccl();
std::string nccl_version();
// What the processes of one communicator need to find one another. Its maker must be among them.
std::string new_nccl_id();

// Throws the Failure `device-error` unless `result` is success.
void check_nccl(ncclResult_t result, const char* doing);

}  // namespace spmdrun::cuda
