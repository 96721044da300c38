// A job whose ranks are in different processes, as run.h has it for one. The back end has only this process's rank.
#pragma once

#include <memory>
#include <vector>

#include "interpreter/runtime/distributed/process_group.h"
#include "interpreter/runtime/run.h"

namespace spmdrun::distributed {

// Every process calls it. Rank 0 gets the result of all the ranks, and the others nothing.
RunResult run_distributed(ProcessGroup& group, Job job, Backend& backend);

// On rank 0, one replay at a time. The group and the back end must outlive it.
std::unique_ptr<Replay> lead_replay(ProcessGroup& group, Job job, Backend& backend, const std::vector<bool>& probed);
// On the others, straight after the run, until rank 0 ends the program, which throws.
[[noreturn]] void serve_replays(ProcessGroup& group, const Job& job, Backend& backend);

}  // namespace spmdrun::distributed
