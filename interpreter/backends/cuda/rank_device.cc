#include "interpreter/backends/cuda/rank_device.h"

namespace spmdrun::cuda {

std::byte* RankDevice::allocate(size_t bytes) {
  gpu_.launch_queue.forget_graphs();
  return gpu_.memory.allocate(bytes);
}

void RankDevice::upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) {
  gpu_.stream.transfer(to, host, bytes, cudaMemcpyHostToDevice, deadline);
}

void RankDevice::download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) {
  gpu_.stream.transfer(host, from, bytes, cudaMemcpyDeviceToHost, deadline);
}

void RankDevice::launch(const Kernel& kernel, int instruction) {
  may_have_faulted_ = may_have_faulted_ || can_fault(kernel);
  gpu_.launch_queue.add(rank_, kernel, {faults_, ++launches_, instruction});
}

void RankDevice::stamp(int slot) {
  gpu_.launch_queue.stamp(rank_, &stamps_.at(slot));
  joined_before_.erase(slot);
  if (CommStream::WorkList joined = gpu_.comm_stream.take_joined(); !joined.empty())
    joined_before_[slot] = std::move(joined);
}

std::optional<ExchangeTime> RankDevice::exchange_time(int slot) {
  const auto entry = joined_before_.find(slot);
  if (entry == joined_before_.end()) return std::nullopt;
  return gpu_.comm_stream.time_of(entry->second);
}

std::optional<FaultAt> RankDevice::synchronize(Deadline deadline) {
  gpu_.clock.collect(deadline);
  if (!may_have_faulted_) return std::nullopt;
  FaultRecord record;
  gpu_.stream.transfer(&record, faults_, sizeof record, cudaMemcpyDeviceToHost, deadline);
  may_have_faulted_ = false;
  if (record.launch == 0) return std::nullopt;
  gpu_.stream.zero(faults_, sizeof record);
  return FaultAt{{record.kind, static_cast<int64_t>(record.index), record.limit}, record.instruction};
}

}  // namespace spmdrun::cuda
