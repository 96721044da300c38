// The CUDA back end of a process that runs all the ranks.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "interpreter/backends/cuda/backends.h"
#include "interpreter/backends/cuda/gpu_transport.h"
#include "interpreter/backends/cuda/rank_device.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

std::string describe(int ranks, std::span<const GpuInfo> chosen) {
  std::vector<std::string> names;
  for (const GpuInfo& gpu : chosen) {
    if (std::find(names.begin(), names.end(), gpu.name) == names.end()) names.push_back(gpu.name);
  }
  return fmt::format("{} rank{} on {} x {}", ranks, ranks == 1 ? "" : "s", chosen.size(), join_words(names, "and"));
}

std::vector<Gpu*> open_all(std::span<const GpuInfo> chosen, DevicePool& pool) {
  std::vector<Gpu*> gpus;
  for (const GpuInfo& gpu : chosen) gpus.push_back(&pool.open(gpu));
  return gpus;
}

class LocalBackend : public Backend {
 public:
  LocalBackend(const Mesh& mesh, std::span<const GpuInfo> chosen, std::shared_ptr<DevicePool> pool)
      : pool_(std::move(pool)),
        description_(describe(mesh.ranks(), chosen)),
        gpus_(mesh.ranks(), open_all(chosen, *pool_)),
        transport_(mesh, gpus_, *pool_) {
    for (Gpu* gpu : gpus_.all) faults_.emplace_back(*gpu, mesh.ranks());
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      devices_.emplace_back(rank, gpus_.of(rank), faults_[gpus_.position_of(rank)].at(rank));
    }
  }

  std::string name() const override { return "cuda"; }
  std::string description() const override { return description_; }
  int workers() const override { return 1; }
  bool uses_host_memory() const override { return false; }
  bool is_deterministic() const override { return false; }

  void prepare(std::span<const AxisSet> groups, int64_t largest_reduction, Deadline deadline) override {
    for (Gpu* gpu : gpus_.all) gpu->stream.set_deadline(deadline);
    transport_.prepare(groups, largest_reduction);
    for (RankDevice& device : devices_) device.synchronize(deadline);  // drops the faults of a run that was abandoned
  }

  void set_last_resort(const LastResort& last_resort) override { pool_->watchdog().set_last_resort(last_resort); }

  Device& device(int rank) override { return devices_[rank]; }
  Transport& transport() override { return transport_; }

 private:
  std::shared_ptr<DevicePool> pool_;
  std::string description_;
  Gpus gpus_;
  std::deque<FaultRecords> faults_;
  std::deque<RankDevice> devices_;
  GpuTransport transport_;
  DevicePool::Lease lease_{*pool_};
};

}  // namespace

std::unique_ptr<Backend> open_local_backend(const Mesh& mesh, std::span<const GpuInfo> gpus,
                                            std::shared_ptr<DevicePool> pool) {
  return std::make_unique<LocalBackend>(mesh, gpus.first(std::min<size_t>(gpus.size(), mesh.ranks())), std::move(pool));
}

}  // namespace spmdrun::cuda
