#pragma once

#include <cstddef>
#include <span>

#include "interpreter/backends/cuda/communicator.h"
#include "interpreter/backends/cuda/gpu.h"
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

  bool has(int member) const { return member >= first && member < end; }
  bool is_single() const { return end - first == 1; }
};

int site_of(std::span<const Site> sites, int member);

// Queues one collective hierarchically, given every member's part in it: each site first combines or gathers its own
// members' data, NCCL moves it between sites, and each site then copies the result to its members. If there is one
// site, `nccl` is null and the work goes among the kernels; otherwise all of it goes on the CommStreams.
void queue_collective(std::span<const Exchange* const> members, std::span<const Site> sites, Communicator* nccl);

}  // namespace spmdrun::cuda
