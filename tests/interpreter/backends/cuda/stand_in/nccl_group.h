#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ops/ir/dtype.h"
#include "placement/placement.h"
#include "tests/interpreter/backends/cuda/stand_in/machine.h"

namespace spmdrun::stand_in {

// One rank's call within an NCCL group.
struct NcclCall {
  enum Kind { kBroadcast, kReduce, kAllReduce, kAllGather, kReduceScatter, kSend, kReceive };

  Kind kind = kAllReduce;
  const void* send = nullptr;
  void* receive = nullptr;
  size_t count = 0;
  cudaStream_t stream = nullptr;
  int other = 0;  // the root or the peer
  DType dtype = DType::kU8;
  ReduceOp op = ReduceOp::kSum;
  size_t number = 0;  // among its rank's collectives on the communicator
};

void require_buffers(const NcclCall& call, int rank, int ranks);
// One call from each rank.
std::shared_ptr<Work> match_collective(const std::vector<NcclCall>& calls);
std::shared_ptr<Work> match_transfer(const NcclCall& send, const NcclCall& receive);

// Checks the calls that each rank of one communicator made in a group, and pairs them up. One thread makes them all, so
// a call with no match here would never get one.
std::vector<std::shared_ptr<Work>> match_calls(const std::vector<std::vector<NcclCall>>& by_rank);

}  // namespace spmdrun::stand_in
