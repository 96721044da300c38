#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <utility>
#include <vector>

#include "interpreter/runtime/device.h"
#include "support/thread_pool.h"

namespace spmdrun {

// What the devices of one back end share.
struct Host {
  std::chrono::steady_clock::time_point opened = std::chrono::steady_clock::now();
  // Physical memory. Linux overcommits, and would kill the process in place of refusing an allocation.
  size_t memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::atomic<size_t> allocated = 0;
};

// Works on the calling thread, and on `threads` - 1 more of its own. It runs the plan's tile groups.
class alignas(64) CpuDevice : public Device {
 public:
  CpuDevice(Host& host, int threads) : host_(host), threads_(threads), pool_(threads) {}

  std::byte* allocate(size_t bytes) override;
  void release(std::byte* memory) noexcept override;
  void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) override;
  void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) override;
  void launch(const Kernel& kernel, int instruction, const Fusion& fusion) override;
  void flush() override;
  std::optional<FaultAt> synchronize(Deadline deadline) override;
  void stamp(int slot) override;
  double stamped_seconds(int slot) override { return stamps_[slot]; }

 private:
  void run_on_threads(const MatmulKernel& product);
  // Returns each kernel's share of the seconds taken.
  std::vector<double> run_tiled(const std::vector<Kernel>& kernels, int64_t tiles);

  Host& host_;
  int threads_;  // the pool may get fewer, which must not change a result
  std::map<std::byte*, size_t> sizes_;
  std::optional<FaultAt> fault_;
  std::array<double, kStampSlots> stamps_{};
  // Each stamp's slot, and how many of the group's kernels come before it.
  std::vector<std::pair<int, int>> early_stamps_;
  ThreadPool pool_;
  std::vector<Kernel> group_;  // deferred
  int64_t tiles_ = 0;
};

}  // namespace spmdrun
