#pragma once

#include <array>
#include <map>

#include "interpreter/backends/cuda/gpu.h"
#include "interpreter/runtime/device.h"

namespace spmdrun::cuda {

// A record for each of some ranks, in a GPU's memory.
class FaultRecords {
 public:
  FaultRecords(Gpu& gpu, int ranks) : memory_(gpu.memory), records_(memory_.allocate(ranks * sizeof(FaultRecord))) {
    gpu.stream.zero(records_, ranks * sizeof(FaultRecord));
  }
  ~FaultRecords() { memory_.release(records_); }
  FaultRecords(const FaultRecords&) = delete;
  FaultRecords& operator=(const FaultRecords&) = delete;

  FaultRecord* at(int index) const { return reinterpret_cast<FaultRecord*>(records_) + index; }

 private:
  Memory& memory_;
  std::byte* records_;
};

// One rank's share of a GPU.
class RankDevice : public Device {
 public:
  // `faults` is this rank's own, in the GPU's memory.
  RankDevice(int rank, Gpu& gpu, FaultRecord* faults) : rank_(rank), gpu_(gpu), faults_(faults) {}

  std::byte* allocate(size_t bytes) override;
  void release(std::byte* memory) noexcept override { gpu_.memory.release(memory); }
  void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) override;
  void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) override;
  void launch(const Kernel& kernel, int instruction, const Fusion& fusion) override;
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
