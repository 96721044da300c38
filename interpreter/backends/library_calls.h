// The expansion of an exchange into calls of a collective library: NCCL or MPI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "interpreter/compiler/exchange.h"

namespace spmdrun {

// One member's call, with NCCL's meaning. Counts are elements.
struct LibraryCall {
  enum Kind : uint8_t { kBroadcast, kReduce, kAllReduce, kAllGather, kReduceScatter, kSend, kReceive };

  Kind kind = kSend;
  const std::byte* send = nullptr;  // in a broadcast, the same as `receive` except at the root
  std::byte* receive = nullptr;     // in a reduce, null except at the root
  int64_t count = 0;                // in kAllGather and kReduceScatter, of this member's block
  int peer = 0;                     // or the root
  DType dtype = DType::kU8;
  ReduceOp op = ReduceOp::kSum;
  std::span<const int64_t> counts;  // of every member's block, in those two
};

struct LibraryLimits {
  int64_t max_count = std::numeric_limits<int64_t>::max();  // in any buffer of one call
  bool takes_uneven_blocks = false;
};

// The calls of the member at index `member`, none of them empty. Blocks that do not fit one call become a broadcast or
// a reduce for each, and whatever is too long is cut into chunks. In a collective all members get the same sequence.
std::vector<LibraryCall> library_calls(const Exchange& exchange, int member, LibraryLimits limits = {});

bool are_even(std::span<const int64_t> counts);

}  // namespace spmdrun
