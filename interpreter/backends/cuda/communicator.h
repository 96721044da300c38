#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/backends/cuda/gpu.h"
#include "interpreter/backends/cuda/nccl_watchdog.h"
#include "ops/ir/dtype.h"
#include "placement/placement.h"

struct ncclComm;

namespace spmdrun::cuda {

struct Reduction {
  DType dtype = DType::kF32;
  ReduceOp op = ReduceOp::kSum;
};

// A blocking NCCL communicator, whose calls go on the lanes of some GPUs of this process. `gpu`, `from` and `to` are
// positions in that list of GPUs. `root` and `peer` count the members in all processes.
class Communicator {
 public:
  // Its GPUs are members `first` and so on, of `members`.
  Communicator(std::vector<Gpu*> gpus, int first, int members, NcclWatchdog& watchdog);

  // All members give the same id.
  void connect(const std::string& id);
  // Null where connecting failed.
  const std::vector<ncclComm*>& handles() const { return handles_; }
  // Throws if NCCL has met an error since it was called.
  void check_health() const;

  // Runs `calls` as one NCCL group, and returns once they are on the streams. Each GPU's part of a collective must be
  // among them, so whatever is on a stream can finish with no more help from this host.
  void together(Span step, const std::function<void()>& calls);

  // In the reductions a NaN wins a maximum or a minimum, as it does on the CPU.
  void broadcast(int gpu, const std::byte* send, std::byte* receive, size_t bytes, int root);
  void reduce(int gpu, const std::byte* send, std::byte* receive, int64_t count, Reduction how, int root);
  void all_reduce(int gpu, const std::byte* send, std::byte* receive, int64_t count, Reduction how);
  void all_gather(int gpu, const std::byte* send, std::byte* receive, size_t block_bytes);
  void reduce_scatter(int gpu, const std::byte* send, std::byte* receive, int64_t block_count, Reduction how);
  // Both halves.
  void send(int from, const std::byte* send, int to, std::byte* receive, size_t bytes);
  void send_to(int gpu, const std::byte* send, size_t bytes, int peer);
  void receive_from(int gpu, std::byte* receive, size_t bytes, int peer);

 private:
  // One GPU's part in a maximum or a minimum of floats. It needs kernels around NCCL's call, so it waits for the end of
  // the group.
  struct Extremum {
    const std::byte* send = nullptr;
    std::byte* receive = nullptr;
    int64_t count = 0;
    Reduction how;
    std::optional<int> root;
  };

  int gpu_count() const { return static_cast<int>(gpus_.size()); }
  Stream& stream_of(int gpu) const { return gpus_[gpu]->comm_stream.stream(); }
  void group(Span step, const std::function<void()>& calls);
  void reduce_as_keys(Span step, size_t extremum);

  std::vector<Gpu*> gpus_;
  int first_;
  int members_;
  NcclWatchdog& watchdog_;
  std::vector<ncclComm*> handles_;
  std::vector<std::vector<Extremum>> extrema_;  // of each GPU, in the group that is open
};

}  // namespace spmdrun::cuda
