#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "interpreter/backends/cuda/device_pool.h"
#include "interpreter/runtime/transport.h"

namespace spmdrun::cuda {

// The members of a group that share a GPU: those at indices [first, end).
struct Site {
  Gpu* gpu = nullptr;
  int first = 0;
  int end = 0;
  // Where several members' buffers are combined, if no `receive` has room for that.
  std::span<std::byte> staging;
  // Room for a pointer to each member's buffer, if they are more than a launch can take.
  std::byte* table = nullptr;

  bool is_single() const { return end - first == 1; }
};

// Holds each exchange back until all who take part have posted it, then queues it on all their GPUs at once. So the
// GPUs see exchanges in one order, and no stream waits for a call that the host has yet to make.
class GpuTransport : public Transport {
 public:
  GpuTransport(Mesh mesh, const Gpus& gpus, DevicePool& pool)
      : mesh_(std::move(mesh)), gpus_(gpus), pool_(pool), staging_(gpus.all.size()), tables_(gpus.all.size()) {}
  GpuTransport(const GpuTransport&) = delete;
  GpuTransport& operator=(const GpuTransport&) = delete;
  ~GpuTransport() override;

  // As Backend::prepare.
  void prepare(std::span<const AxisSet> groups, int64_t largest_reduction);

  void post(int rank, const Exchange& exchange) override;
  // An exchange is done once it is queued: the rank's later kernels wait for it on the GPU, and the host goes on.
  bool poll(int rank, const Exchange& exchange) override;

 private:
  // The axes, the sequence and a rank.
  using Key = std::tuple<AxisSet, uint64_t, int>;

  struct Posted {
    const Exchange* exchange = nullptr;
    size_t unqueued = 0;         // its transfers, or 1 for a collective
    uint64_t kernels = 0;        // the CommStream's mark of those before it
    CommStream::WorkList works;  // of what has gone through NCCL
  };

  static Key key_of(int rank, const Exchange& exchange) { return {exchange.axes, exchange.sequence, rank}; }
  std::vector<Site> sites_of(int rank, AxisSet axes) const;
  void note_posted(int rank, const Exchange& exchange, size_t unqueued);
  // `queue` puts these ranks' parts of the exchange on their CommStreams.
  void queue_between_gpus(std::span<const int> ranks, const Exchange& exchange, Communicator& nccl,
                          const std::function<void()>& queue);
  void post_transfers(int rank, const Exchange& exchange);

  Mesh mesh_;
  const Gpus& gpus_;
  DevicePool& pool_;
  std::vector<std::span<std::byte>> staging_;
  std::vector<std::byte*> tables_;
  std::map<Key, Posted> posted_;
  std::map<Key, int> arrivals_;  // at each collective that waits for members, under the rank of its first
};

}  // namespace spmdrun::cuda
