#pragma once

#include <exception>
#include <map>
#include <vector>

#include "interpreter/backends/cuda/communicator.h"
#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/backends/cuda/gpu.h"
#include "interpreter/backends/cuda/nccl_watchdog.h"

namespace spmdrun::cuda {

// The GPUs that this process has opened, and its communicators. They take seconds to set up, so they serve one back end
// after another, whatever its mesh.
class DevicePool {
 public:
  // One back end's use of the pool. It must end before the back end's devices do, since queued work points into them.
  class Lease {
   public:
    explicit Lease(DevicePool& pool) : pool_(pool) {}
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

   private:
    DevicePool& pool_;
    int exceptions_ = std::uncaught_exceptions();
  };

  // `peers` is null unless each rank has a process of its own.
  explicit DevicePool(Peers* peers) : peers_(peers), watchdog_(peers) {}
  ~DevicePool();
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;

  // Opens it, unless it is open already. Throws the Failure `backend-unavailable` if that fails.
  Gpu& open(const GpuInfo& gpu);
  NcclWatchdog& watchdog() { return watchdog_; }

  // Connects these GPUs, unless they are already.
  void connect(const std::vector<Gpu*>& gpus);
  Communicator& communicator_among(const std::vector<Gpu*>& gpus);
  // The same for this process's group over `axes`. Every process calls it.
  Communicator& join(Gpu& gpu, const Mesh& mesh, AxisSet axes);

  // Whether every back end so far has left it idle and in order, in all the processes, which must all ask. That makes
  // it a barrier. NCCL needs one before a communicator is destroyed, because a send can end before it is received.
  bool is_reusable_everywhere();

 private:
  void observe_wait(Stream::WaitState state);
  void drain();

  Peers* peers_;
  Deadline opened_ = Deadline::clock::now();
  NcclWatchdog watchdog_;
  std::map<int, Gpu> gpus_;  // by index
  // By the indices of its GPUs or, between processes, by the ranks of rank 0's group, from which all the groups follow.
  std::map<std::vector<int>, Communicator> communicators_;
  bool is_reusable_ = true;
  bool has_passed_barrier_ = false;  // since its last lease
};

// The back end of this process's rank, on the GPU of its local rank. Every process calls it.
std::unique_ptr<Backend> open_process_backend(const Mesh& mesh, std::span<const GpuInfo> gpus,
                                              std::shared_ptr<DevicePool> pool, Peers& peers);

}  // namespace spmdrun::cuda
