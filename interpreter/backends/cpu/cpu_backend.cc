#include "interpreter/backends/cpu/cpu_backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "interpreter/backends/cpu/cpu_device.h"
#include "interpreter/backends/cpu/shared_memory.h"
#include "support/thread_pool.h"

namespace spmdrun {
namespace {

// OpenBLAS has room for only so many callers at once.
constexpr int kMaxThreads = 64;

class CpuBackend : public Backend {
 public:
  CpuBackend(const Mesh& mesh, int cores)
      : ranks_(mesh.ranks()),
        workers_(std::min({ranks_, cores, kMaxThreads})),
        threads_per_rank_(std::min(cores, kMaxThreads) / workers_),
        transport_(mesh) {
    for (int rank = 0; rank < ranks_; ++rank) devices_.emplace_back(host_, threads_per_rank_);
  }

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    const int threads = workers_ * threads_per_rank_;
    return fmt::format("{} rank{} on {} thread{}", ranks_, ranks_ == 1 ? "" : "s", threads, threads == 1 ? "" : "s");
  }
  int workers() const override { return workers_; }
  bool uses_host_memory() const override { return true; }

  void prepare(std::span<const AxisSet> /*groups*/, int64_t /*largest_reduction*/, Deadline deadline) override {
    transport_.reset();
    for (CpuDevice& device : devices_) device.synchronize(deadline);
  }

  Device& device(int rank) override { return devices_[rank]; }
  Transport& transport() override { return transport_; }

 private:
  int ranks_;
  int workers_;
  int threads_per_rank_;
  Host host_;
  std::deque<CpuDevice> devices_;
  SharedMemoryTransport transport_;
};

}  // namespace

std::unique_ptr<Backend> open_cpu_backend(const Mesh& mesh) { return open_cpu_backend_on(mesh, available_cores()); }

std::unique_ptr<Backend> open_cpu_backend_on(const Mesh& mesh, int cores) {
  return std::make_unique<CpuBackend>(mesh, cores);
}

}  // namespace spmdrun
