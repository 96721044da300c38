// Waits for a script's processes, and refuses a run that does not end well.
#pragma once

#include <functional>
#include <vector>

#include "interpreter/script/call_replay.h"
#include "support/poll.h"

namespace spmdrun::script {

struct Runs {
  std::vector<ProcessRecording> ranks;
  std::vector<Match> matches;  // of the ranks' calls
  ProcessRecording one_device;
  bool has_own_reference = false;
};

// Reads the recordings as they grow, until each process has ended. Throws a Refusal if one raises or they would hang,
// and a Failure if one dies or the time is up. `require_alive` is called meanwhile.
std::vector<Match> follow(std::vector<ProcessRecording>& processes, SourceMap& sources, Seconds timeout,
                          const std::function<void()>& require_alive);

}  // namespace spmdrun::script
