#pragma once

#include <array>
#include <map>
#include <memory>

#include "interpreter/backends/cuda/gpu.h"
#include "interpreter/runtime/device.h"

namespace spmdrun::cuda {

// A record for each of some ranks, in a GPU's memory.
inline std::shared_ptr<FaultRecord> allocate_fault_records(Gpu& gpu, int ranks) {
  std::byte* memory = gpu.memory.allocate(ranks * sizeof(FaultRecord));
  gpu.stream.zero(memory, ranks * sizeof(FaultRecord));
  return {reinterpret_cast<FaultRecord*>(memory), [&gpu, memory](FaultRecord*) { gpu.memory.release(memory); }};
}

// One rank's share of a GPU.
class RankDevice : public Device {
 public:
  // `faults` is this rank's own, in the GPU's memory.
  RankDevice(int rank, Gpu& gpu, FaultRecord* faults) : rank_(rank), gpu_(gpu), faults_(faults) {}

  std::byte* allocate(size_t bytes) override;
  void release(std::byte* memory) noexcept override { gpu_.memory.release(memory); }
  void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) override;
  void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) override;
  void prepare(const FusedKernel& kernel, int64_t executions) override { gpu_.generated.prepare(kernel, executions); }
  void launch(const Kernel& kernel, int instruction) override;
  void flush() override { gpu_.stream.flush_deferred(); }
  void mark_iteration() override { flush(); }
  std::optional<FaultAt> synchronize(Deadline deadline) override;
  void stamp(int slot) override;
  double stamped_seconds(int slot) override { return stamps_.at(slot); }
  std::optional<ExchangeTime> exchange_time(int slot) override;

 private:
  int rank_;
  Gpu& gpu_;
  FaultRecord* faults_;
  unsigned long long launches_ = 0;
  bool may_have_faulted_ = false;
  std::array<double, kStampSlots> stamps_{};
  std::map<int, CommStream::WorkList> joined_before_;  // by the slot of the stamp that followed
};

}  // namespace spmdrun::cuda
