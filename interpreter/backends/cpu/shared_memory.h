#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "interpreter/runtime/transport.h"

namespace spmdrun {

class PendingCollective;

// Between the ranks of one process. Data goes straight from one rank's buffer to another's.
class SharedMemoryTransport : public Transport {
 public:
  explicit SharedMemoryTransport(const Mesh& mesh) : mesh_(mesh), ranks_(mesh.ranks()) {}

  void post(int rank, const Exchange& exchange) override;
  bool poll(int rank, const Exchange& exchange) override;

  void reset();

 private:
  // Where a collective is found: at a collective's first member, or at the receiving end of a link.
  struct Address {
    int host = 0;
    int sender = kEveryone;
  };
  static constexpr int kEveryone = -1;

  struct Participant {
    uint64_t sequence = 0;
    std::shared_ptr<PendingCollective> collective;
  };

  struct alignas(64) Rank {
    // The collectives hosted here that still lack a member, by sequence and sender.
    std::mutex mutex;
    std::map<std::pair<uint64_t, int>, std::shared_ptr<PendingCollective>> open;
    // Only the thread that steps this rank touches these.
    alignas(64) std::vector<Participant> joined;
  };

  void join(int rank, const Exchange& exchange, Address address, int member, const Transfer& part);

  Mesh mesh_;
  std::vector<Rank> ranks_;
};

}  // namespace spmdrun
