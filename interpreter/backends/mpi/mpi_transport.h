#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "interpreter/backends/mpi/library.h"
#include "interpreter/runtime/distributed/peers.h"
#include "interpreter/runtime/transport.h"

namespace spmdrun::mpi {

// One rank's exchanges, as MPI's non-blocking collectives on a communicator for each group. All the calls of an
// exchange are made when it is posted, so every member makes them in one order, and polling any request moves them all
// on.
class MpiTransport : public Transport {
 public:
  // MPI counts in ints, so no call covers more than `largest_call` bytes.
  MpiTransport(Library& library, Peers& peers, Mesh mesh, int largest_call)
      : library_(library), peers_(peers), mesh_(std::move(mesh)), largest_call_(largest_call) {}
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;
  ~MpiTransport() override;

  // Every process calls it, with the same groups.
  void connect(std::span<const AxisSet> groups);

  void post(int rank, const Exchange& exchange) override;
  bool poll(int rank, const Exchange& exchange) override;
  bool poll_all();

  // A collective cannot be cancelled, so MPI may use its buffers until the process ends.
  bool has_unfinished() const { return !posted_.empty(); }

  struct Posted {
    std::vector<Request> requests;
    std::vector<int> counts;
    std::vector<int> offsets;
  };

 private:
  bool has_finished(Posted& posted);

  Library& library_;
  Peers& peers_;
  Mesh mesh_;
  int largest_call_;
  std::map<AxisSet, Communicator> communicators_;
  std::map<const Exchange*, Posted> posted_;
};

}  // namespace spmdrun::mpi
