#pragma once

#include <vector>

#include "interpreter/perf/accounts.h"
#include "interpreter/runtime/replay.h"
#include "interpreter/runtime/times.h"
#include "ops/ir/graph.h"

namespace spmdrun {

// `times` has one for each instruction, or none. The errors are measured by a replay, if there is one to start.
std::vector<CodecAccount> account_for_codecs(const Graph& graph, const std::vector<InstructionTime>& times,
                                             const StartReplay& start_replay);

}  // namespace spmdrun
