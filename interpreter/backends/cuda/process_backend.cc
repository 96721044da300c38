// The CUDA back end of one rank, whose peers are in other processes.
#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "interpreter/backends/cuda/backends.h"
#include "interpreter/backends/cuda/process_transport.h"
#include "interpreter/backends/cuda/rank_device.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

// Under `srun --gpus-per-task`, each process sees just its own, as GPU 0.
const GpuInfo& choose_gpu(std::span<const GpuInfo> gpus, Peers& peers) {
  const GpuInfo& own = gpus[peers.local_rank() % gpus.size()];
  // NCCL takes processes with different NCCL_HOSTIDs for different hosts, and then lets them share a GPU.
  const char* host_id = std::getenv("NCCL_HOSTID");
  const std::vector<std::string> all = peers.all_gather(own.uuid + std::to_string(own.index) + " " +
                                                        (host_id != nullptr ? host_id : peers.host(peers.rank())));
  std::map<std::string, int> takers;
  for (int rank = 0; rank < static_cast<int>(all.size()); ++rank) {
    const int first = takers.try_emplace(all[rank], rank).first->second;
    if (first == rank) continue;
    refuse(
        ErrorCode::kWrongLaunch, {},
        fmt::format("ranks {} and {} have the same GPU on {}, and NCCL needs one for each process", first, rank,
                    peers.host(rank)),
        "start no more processes on a host than it has GPUs. Without a launcher, one process runs any number of ranks "
        "on the GPUs that there are");
  }
  return own;
}

class ProcessBackend : public Backend {
 public:
  ProcessBackend(const Mesh& mesh, int rank, const GpuInfo& chosen, std::shared_ptr<DevicePool> pool)
      : pool_(std::move(pool)),
        rank_(rank),
        description_(fmt::format("GPU {}, {}", chosen.index, chosen.name)),
        gpu_(pool_->open(chosen)),
        transport_(mesh, gpu_, *pool_) {}

  std::string name() const override { return "cuda"; }
  std::string description() const override { return description_; }
  int workers() const override { return 1; }
  bool uses_host_memory() const override { return false; }
  bool is_deterministic() const override { return false; }
  std::optional<int> only_rank() const override { return rank_; }

  void prepare(std::span<const AxisSet> groups, int64_t /*largest_reduction*/, Deadline deadline) override {
    gpu_.stream.set_deadline(deadline);
    device_.synchronize(deadline);
    transport_.prepare(groups);
  }

  void set_last_resort(const LastResort& last_resort) override { pool_->watchdog().set_last_resort(last_resort); }
  bool poll_exchanges() override { return gpu_.comm_stream.oldest_unfinished() == nullptr; }

  Device& device(int /*rank*/) override { return device_; }
  Transport& transport() override { return transport_; }

 private:
  std::shared_ptr<DevicePool> pool_;
  int rank_;
  std::string description_;
  Gpu& gpu_;
  FaultRecords faults_{gpu_, 1};
  RankDevice device_{rank_, gpu_, faults_.at(0)};
  ProcessTransport transport_;
  DevicePool::Lease lease_{*pool_};
};

}  // namespace

std::unique_ptr<Backend> open_process_backend(const Mesh& mesh, std::span<const GpuInfo> gpus,
                                              std::shared_ptr<DevicePool> pool, Peers& peers) {
  return std::make_unique<ProcessBackend>(mesh, peers.rank(), choose_gpu(gpus, peers), std::move(pool));
}

}  // namespace spmdrun::cuda
