#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "interpreter/runtime/transport.h"

namespace spmdrun {

// Some ranks' buffers, and the work of moving data between them once all have arrived. The work comes in slices, which
// any member's thread may take, so a busy rank holds nobody up. What a slice gives does not depend on who takes it.
class PendingCollective {
 public:
  // For kSendReceive and kBroadcast, it is one link: `count` elements from member 0 to member 1.
  PendingCollective(const Exchange& exchange, int64_t count, int members);

  // Calls must not overlap. True for the last to arrive.
  bool arrive(int member, const std::byte* send, std::byte* receive);

  // Takes slices until none is left. True once all are done.
  bool advance();

 private:
  void move_slice(int64_t first, int64_t count);
  template <class T>
  void reduce_slice(int64_t first, int64_t count);
  // Calls visit(member, element in its block, element in the range, count) for the blocks that meet a range.
  template <class Visit>
  void for_each_block(int64_t first, int64_t count, const Visit& visit) const;
  void copy_from_first_member(int64_t first, int64_t count);

  struct Member {
    const std::byte* send = nullptr;
    std::byte* receive = nullptr;
  };

  Exchange::Kind kind_;
  DType dtype_;
  ReduceOp op_;
  int root_;
  int64_t count_;
  int64_t slice_length_;
  int64_t slices_;
  std::vector<int64_t> block_ends_;
  std::vector<Member> members_;
  std::atomic<int> missing_;
  std::atomic<int64_t> taken_ = 0;
  std::atomic<int64_t> done_ = 0;
};

}  // namespace spmdrun
