#pragma once

#include <map>
#include <memory>
#include <span>
#include <utility>

#include "interpreter/backends/cuda/communicator.h"
#include "interpreter/backends/cuda/device_pool.h"
#include "interpreter/runtime/transport.h"

namespace spmdrun::cuda {

// The exchanges of a rank that has a process and a GPU to itself. Each goes on the lane when it is posted. All ranks
// post in the IR's order, so their lanes cannot wait for one another in a circle.
class ProcessTransport : public Transport {
 public:
  ProcessTransport(Mesh mesh, Gpu& gpu, DevicePool& pool) : mesh_(std::move(mesh)), gpu_(gpu), pool_(pool) {}

  // As Backend::prepare. Every process calls it, with the same groups.
  void prepare(std::span<const AxisSet> groups);

  void post(int rank, const Exchange& exchange) override;
  bool poll(int rank, const Exchange& exchange) override;

 private:
  Mesh mesh_;
  Gpu& gpu_;
  DevicePool& pool_;
  std::map<AxisSet, Communicator*> by_axes_;
  std::map<const Exchange*, std::shared_ptr<CommStream::Trip>> trips_;
};

}  // namespace spmdrun::cuda
