#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "interpreter/backends/cuda/gpu.h"
#include "interpreter/backends/cuda/nccl_watchdog.h"
#include "interpreter/backends/library_calls.h"

struct ncclComm;

namespace spmdrun::cuda {

// A blocking NCCL communicator, whose calls go on the CommStreams of some GPUs of this process.
class Communicator {
 public:
  // A list of calls for each of those GPUs. A call's `peer` is an index among the members in all processes.
  using Calls = std::vector<std::vector<LibraryCall>>;

  // Its GPUs are members `first` and so on, of `members`.
  Communicator(std::vector<Gpu*> gpus, int first, int members, NcclWatchdog& watchdog);

  // All members give the same id.
  void connect(const std::string& id);
  // Null where connecting failed.
  const std::vector<ncclComm*>& handles() const { return handles_; }
  // Throws if NCCL has met an error since it was called.
  void check_health() const;

  // Queues an exchange, given each GPU's part in it. A NaN wins a maximum or a minimum, as it does on the CPU.
  void queue(std::span<const Exchange> parts);
  // Makes the calls as one NCCL group, and returns once they are on the streams. Each GPU's part of a collective must
  // be among them, so whatever is on a stream can finish with no more help from this host.
  void queue_calls(Span step, const Calls& calls);

 private:
  int gpu_count() const { return static_cast<int>(gpus_.size()); }
  Stream& stream_of(int gpu) const { return gpus_[gpu]->comm_stream.stream(); }
  void in_group(Span step, const std::function<void()>& calls);
  void reduce_converted(Span step, const Calls& calls, size_t index, DType converted);

  std::vector<Gpu*> gpus_;
  int first_;
  int members_;
  NcclWatchdog& watchdog_;
  std::vector<ncclComm*> handles_;
};

}  // namespace spmdrun::cuda
