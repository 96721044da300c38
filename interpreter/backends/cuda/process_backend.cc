// The CUDA back end of one rank, whose peers are in other processes.
#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "interpreter/backends/cuda/device_pool.h"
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
  std::map<std::string, int> owners;
  for (int rank = 0; rank < static_cast<int>(all.size()); ++rank) {
    const int first = owners.try_emplace(all[rank], rank).first->second;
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

// Each exchange goes on the GPU's CommStream when it is posted. All ranks post in the IR's order, so their streams
// cannot wait for one another in a circle.
class ProcessBackend : public Backend, public Transport {
 public:
  ProcessBackend(Mesh mesh, int rank, const GpuInfo& chosen, std::shared_ptr<DevicePool> pool)
      : pool_(std::move(pool)),
        mesh_(std::move(mesh)),
        rank_(rank),
        description_(fmt::format("GPU {}, {}", chosen.index, chosen.name)),
        gpu_(pool_->open(chosen)) {}

  std::string name() const override { return "cuda"; }
  std::string description() const override { return description_; }
  int workers() const override { return 1; }
  bool uses_host_memory() const override { return false; }
  bool is_deterministic() const override { return false; }
  std::optional<int> only_rank() const override { return rank_; }

  void prepare(std::span<const AxisSet> groups, int64_t /*largest_reduction*/, Deadline deadline) override {
    gpu_.stream.set_deadline(deadline);
    device_.synchronize(deadline);
    posted_.clear();
    gpu_.stream.wait_for_gpu();
    for (const AxisSet axes : groups) communicators_[axes] = &pool_->join(gpu_, mesh_, axes);
  }

  void set_last_resort(const LastResort& last_resort) override { pool_->watchdog().set_last_resort(last_resort); }
  bool poll_exchanges() override { return gpu_.comm_stream.oldest_unfinished() == nullptr; }

  Device& device(int /*rank*/) override { return device_; }
  Transport& transport() override { return *this; }

  void post(int rank, const Exchange& exchange) override {
    Communicator& nccl = *communicators_.at(exchange.axes);
    CommStream& comm_stream = gpu_.comm_stream;
    const auto work = comm_stream.begin(comm_stream.mark_kernels(), {rank, exchange.sequence, exchange.step, &nccl});
    nccl.queue({&exchange, 1});
    comm_stream.end(work);
    posted_[&exchange] = work;
  }

  bool poll(int /*rank*/, const Exchange& exchange) override {
    if (const auto posted = posted_.extract(&exchange)) gpu_.comm_stream.join(posted.mapped());
    return true;
  }

 private:
  std::shared_ptr<DevicePool> pool_;
  Mesh mesh_;
  int rank_;
  std::string description_;
  Gpu& gpu_;
  std::shared_ptr<FaultRecord> faults_ = allocate_fault_records(gpu_, 1);
  RankDevice device_{rank_, gpu_, faults_.get()};
  std::map<AxisSet, Communicator*> communicators_;
  std::map<const Exchange*, std::shared_ptr<CommStream::Work>> posted_;
  DevicePool::Lease lease_{*pool_};
};

}  // namespace

std::unique_ptr<Backend> open_process_backend(const Mesh& mesh, std::span<const GpuInfo> gpus,
                                              std::shared_ptr<DevicePool> pool, Peers& peers) {
  return std::make_unique<ProcessBackend>(mesh, peers.rank(), choose_gpu(gpus, peers), std::move(pool));
}

}  // namespace spmdrun::cuda
