#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/ir/dtype.h"
#include "placement/mesh.h"
#include "placement/placement.h"
#include "support/source.h"

namespace spmdrun {

// Elements [offset, offset + count) of a buffer, to or from the member at index `peer` of the group.
struct Transfer {
  int peer = 0;
  int64_t offset = 0;
  int64_t count = 0;
};

// One rank's part in a move of contiguous device buffers within its group over `axes`. Counts are elements. `send` and
// `receive` never overlap, except that in kAllReduce they may be the same buffer, on some members or on all. Every
// member posts, except in kSendReceive, where only those with transfers do.
struct Exchange {
  enum Kind : uint8_t {
    kBroadcast,      // `count` from the root's `send` to every member's `receive`, the root's too
    kReduce,         // `count` from every `send` to the root's `receive`
    kAllReduce,      // `count` from every `send` to every `receive`
    kAllGather,      // counts[i] from member i's `send`; every `receive` gets them in member order
    kReduceScatter,  // every `send` has all the blocks in member order; member i receives counts[i]
    kSendReceive,    // at most one transfer each way between two members, never empty and never to oneself
  };

  Kind kind = kAllReduce;
  // The same on all members, different for each exchange of a group, and rising in the order that a rank posts.
  uint64_t sequence = 0;
  AxisSet axes = 0;
  int root = 0;  // index in the group
  DType dtype = DType::kU8;
  ReduceOp op = ReduceOp::kSum;  // a bool is never summed
  const std::byte* send = nullptr;
  std::byte* receive = nullptr;
  int64_t count = 0;
  std::span<const int64_t> counts;
  std::span<const Transfer> sends;
  std::span<const Transfer> receives;
  Span step;  // for a failure that comes to light later
};

}  // namespace spmdrun
