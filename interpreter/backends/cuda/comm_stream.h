#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "interpreter/backends/cuda/stream.h"

namespace spmdrun::cuda {

class Communicator;

// Where a GPU's exchanges with other GPUs run: on its second stream if it has one, and otherwise among its kernels.
// Events order the two streams, so the host waits for neither. It therefore learns late of an exchange that hangs or
// fails, and remembers the unfinished ones in order to name it.
class CommStream {
 public:
  struct Origin {
    int rank = 0;
    uint64_t sequence = 0;
    Span step;
    const Communicator* communicator = nullptr;
  };

  // Its deleter returns it to the pool.
  using Event = std::shared_ptr<CUevent_st>;

  // What was queued for one exchange, as PyTorch's Work is. It must not outlive the CommStream.
  struct Work {
    Origin origin;
    uint64_t fence = 0;
    Event start;
    Event end;
    Event awaited;  // among the kernels, where they began to wait for it
  };
  using WorkList = std::vector<std::shared_ptr<Work>>;

  explicit CommStream(Stream& kernels) : kernels_(kernels), stream_(kernels.for_exchanges()) {}
  ~CommStream();
  CommStream(const CommStream&) = delete;
  CommStream& operator=(const CommStream&) = delete;

  Stream& stream() const { return stream_; }

  // Stands for the kernels launched so far. A rank takes it as it posts, so that its later ones hold nothing up.
  uint64_t mark_kernels();
  // The work is what is queued between these. It waits for the kernels that `mark` stands for.
  std::shared_ptr<Work> begin(uint64_t mark, const Origin& origin);
  void end(const std::shared_ptr<Work>& work);
  // The kernels launched from now on wait for the work.
  void join(const std::shared_ptr<Work>& work);

  // The work joined since the last call. Empty without a second stream, where the kernels' clock times it.
  WorkList take_joined() { return std::exchange(joined_, {}); }
  // The time that joined work took. Wait for the kernels first.
  ExchangeTime time_of(const WorkList& works) const;

  // Null if all have finished. Never blocks. Throws if NCCL has met an error.
  const Origin* oldest_unfinished();
  // For when the time has run out. Throws if an exchange, and not a kernel before it, is what has not finished.
  void fail_if_exchanging();

 private:
  bool has_own_stream() const { return &stream_ != &kernels_; }
  Event record(Stream& stream);

  Stream& kernels_;
  Stream& stream_;
  std::vector<cudaEvent_t> spare_events_;
  std::deque<std::shared_ptr<Work>> unfinished_;
  WorkList joined_;
};

}  // namespace spmdrun::cuda
