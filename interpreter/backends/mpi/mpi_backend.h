#pragma once

#include <memory>

#include "interpreter/backends/mpi/library.h"
#include "interpreter/runtime/backend.h"
#include "interpreter/runtime/distributed/channel.h"
#include "interpreter/runtime/distributed/peers.h"
#include "placement/mesh.h"

namespace spmdrun::mpi {

// On MPI's world, which the ranks' exchanges never use. Closing it ends MPI.
std::unique_ptr<Channel> open_channel(Library& library);

// This process's rank, on its share of the host's cores. Every process calls it. MPI counts in ints, so no call
// covers more than `max_call_bytes`.
std::unique_ptr<Backend> open_backend(Library& library, Peers& peers, const Mesh& mesh, int max_call_bytes = 1 << 30);

}  // namespace spmdrun::mpi
