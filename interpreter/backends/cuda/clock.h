#pragma once

#include <cstddef>
#include <vector>

#include "interpreter/backends/cuda/stream.h"

namespace spmdrun::cuda {

// Times points in a stream with CUDA events. CUDA gives an interval as a float, which would blur a long run's steps, so
// each stamp is measured from the one before.
class Clock {
 public:
  // Seconds count from `origin`.
  Clock(Stream& stream, Deadline origin);
  ~Clock();
  Clock(const Clock&) = delete;
  Clock& operator=(const Clock&) = delete;

  // A time that lies `fraction` of the way from the last stamp to this one.
  struct Share {
    double* seconds = nullptr;
    double fraction = 1;
  };
  // Notes when the stream reaches this point. collect() will write the shares' seconds.
  void stamp(std::vector<Share> shares);
  // Waits for the stream.
  void collect(Deadline deadline);

 private:
  void record(size_t event);

  Stream& stream_;
  std::vector<cudaEvent_t> events_;          // the last one collected, then one for each of pending_, then spares
  std::vector<std::vector<Share>> pending_;  // the shares of each stamp that has not been collected
  double collected_seconds_ = 0;
};

}  // namespace spmdrun::cuda
