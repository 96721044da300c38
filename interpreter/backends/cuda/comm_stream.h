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
// fails, and the lane remembers the unfinished ones in order to name it.
class CommStream {
 public:
  struct Origin {
    int rank = 0;
    uint64_t sequence = 0;
    Span step;
    const Communicator* communicator = nullptr;
  };

  // It goes back to the lane's pool.
  using Event = std::shared_ptr<CUevent_st>;

  // One stretch of work on the lane. It must not outlive the lane.
  struct Trip {
    Origin origin;
    uint64_t ticket = 0;
    Event start;
    Event end;
    Event awaited;  // among the kernels, where they began to wait for it
  };
  using Trips = std::vector<std::shared_ptr<Trip>>;

  explicit CommStream(Stream& kernels) : kernels_(kernels), stream_(kernels.for_exchanges()) {}
  ~CommStream();
  CommStream(const CommStream&) = delete;
  CommStream& operator=(const CommStream&) = delete;

  Stream& stream() const { return stream_; }

  // Stands for the kernels launched so far. A rank takes it as it posts, so that its later ones hold nothing up.
  uint64_t mark_kernels();
  // A trip is what is queued between these. It waits for the kernels that `mark` stands for.
  std::shared_ptr<Trip> begin(uint64_t mark, const Origin& origin);
  void end(const std::shared_ptr<Trip>& trip);
  // The kernels launched from now on wait for the trip.
  void join(const std::shared_ptr<Trip>& trip);

  // Those joined since the last call, if they ran on a second stream: the kernels' clock sees the others.
  Trips take_joined() { return std::exchange(joined_, {}); }
  // Of joined trips, once the kernels have been waited for.
  ExchangeTime time_of(const Trips& trips) const;

  // Null if all have finished. Never blocks. Throws if NCCL has met an error.
  const Origin* oldest_unfinished();
  // For when the time has run out. Throws if an exchange, and not a kernel before it, is what has not finished.
  void fail_if_exchanging();

 private:
  bool is_aside() const { return &stream_ != &kernels_; }
  Event record(Stream& stream);
  double seconds_between(const Event& from, const Event& to) const;

  Stream& kernels_;
  Stream& stream_;
  std::vector<cudaEvent_t> spare_events_;
  std::deque<std::shared_ptr<Trip>> unfinished_;
  Trips joined_;
};

}  // namespace spmdrun::cuda
