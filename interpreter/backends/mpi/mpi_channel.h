#pragma once

#include <memory>

#include "interpreter/backends/mpi/library.h"
#include "interpreter/runtime/distributed/channel.h"

namespace spmdrun::mpi {

// On MPI's world, which the ranks' exchanges never use. Closing it ends MPI.
std::unique_ptr<Channel> open_channel(Library& library);

}  // namespace spmdrun::mpi
