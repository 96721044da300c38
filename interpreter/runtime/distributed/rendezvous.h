// How processes with no MPI find one another: through a file system that they share.
#pragma once

#include <memory>
#include <string>

#include "interpreter/runtime/distributed/channel.h"
#include "interpreter/runtime/distributed/launcher.h"
#include "support/poll.h"

namespace spmdrun::distributed {

// Rank 0 makes a new folder beside `file`, and names it there. Each other rank leaves a random nonce in that folder,
// and has joined only once rank 0 has echoed it, which a dead job's file and folder never do.
std::unique_ptr<Channel> open_rendezvous(const std::string& file, const Launcher& launcher, Deadline deadline);

}  // namespace spmdrun::distributed
