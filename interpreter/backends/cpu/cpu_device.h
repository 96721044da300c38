#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <utility>
#include <vector>

#include "interpreter/backends/cpu/fusion_group.h"
#include "interpreter/runtime/device.h"

namespace spmdrun {

// What the devices of one back end share.
struct Host {
  Host();

  std::chrono::steady_clock::time_point opened;
  // The system promises more than it has, and kills the process that takes it up on that.
  size_t memory;
  std::atomic<size_t> allocated = 0;
};

// Works on the calling thread, and on `threads` - 1 more of its own. It holds large kernels back, to fuse them.
class alignas(64) CpuDevice : public Device {
 public:
  CpuDevice(Host& host, int threads) : host_(host), threads_(threads), pool_(threads) {}

  std::byte* allocate(size_t bytes) override;
  void release(std::byte* memory) noexcept override;
  void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) override;
  void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) override;
  void launch(const Kernel& kernel, int instruction) override;
  void flush() override;
  std::optional<FaultAt> synchronize(Deadline deadline) override;
  void stamp(int slot) override;
  double stamped_seconds(int slot) override { return stamps_[slot]; }

 private:
  void share_out(const MatmulKernel& product);

  Host& host_;
  int threads_;  // the crew may get fewer, which must not change a result
  std::map<std::byte*, size_t> sizes_;
  std::optional<FaultAt> fault_;
  std::array<double, kStampSlots> stamps_{};
  // Each stamp's slot, and how many of the chain's kernels come before it.
  std::vector<std::pair<int, int>> early_stamps_;
  ThreadPool pool_;
  FusionGroup fusion_group_{pool_};
};

}  // namespace spmdrun
