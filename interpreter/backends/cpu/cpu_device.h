#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <optional>

#include "interpreter/runtime/device.h"
#include "ops/cpu/threads.h"

namespace spmdrun {

// What the devices of one back end share.
struct Host {
  std::chrono::steady_clock::time_point opened = std::chrono::steady_clock::now();
  // Physical memory. Linux overcommits, and would kill the process in place of refusing an allocation.
  size_t memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::atomic<size_t> allocated = 0;
};

// Works on the calling thread, and on `threads` - 1 more of its own.
class alignas(64) CpuDevice : public Device {
 public:
  CpuDevice(Host& host, int threads) : host_(host), threads_(threads) {}

  std::byte* allocate(size_t bytes) override;
  void release(std::byte* memory) noexcept override;
  void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) override;
  void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) override;
  void launch(const Kernel& kernel, int instruction) override;
  std::optional<FaultAt> synchronize(Deadline deadline) override;
  void stamp(int slot) override;
  double stamped_seconds(int slot) override { return stamps_[slot]; }

 private:
  Host& host_;
  cpu::Threads threads_;
  std::map<std::byte*, size_t> sizes_;
  std::optional<FaultAt> fault_;
  std::array<double, kStampSlots> stamps_{};
};

}  // namespace spmdrun
