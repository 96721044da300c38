#pragma once

#include <memory>

#include "interpreter/backends/mpi/library.h"
#include "interpreter/runtime/backend.h"
#include "interpreter/runtime/distributed/peers.h"
#include "placement/mesh.h"

namespace spmdrun::mpi {

constexpr int kLargestCall = 1 << 30;

// This process's rank, on its share of the host's cores. Every process calls it. No call to MPI covers more than
// `largest_call` bytes.
std::unique_ptr<Backend> open_backend(Library& library, Peers& peers, const Mesh& mesh,
                                      int largest_call = kLargestCall);

}  // namespace spmdrun::mpi
