#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/runtime/device.h"
#include "interpreter/runtime/transport.h"

namespace spmdrun {

// One rank's exchange, from the step that posts it to the step that waits for it.
class PostedExchange {
 public:
  struct Poster {
    const Mesh& mesh;
    int rank;
    Device& device;
    Transport& transport;
    int instruction;
    Span step;
  };

  // What the rank would send to itself, or gets from nobody, its device copies or zeroes.
  void post(const Poster& poster, const step::Post& step, uint64_t sequence, const std::byte* send, std::byte* receive);
  bool poll(Transport& transport, int rank);

 private:
  void find_peers(const Poster& poster, const step::Post& step);
  void serve_self(const Poster& poster);

  Exchange exchange_;
  std::vector<Transfer> sends_;
  std::vector<Transfer> receives_;
  bool is_pending_ = false;
};

}  // namespace spmdrun
