// The spmdrun command on the stand-in, for tests. SPMDRUN_STAND_IN_DEVICES says how many GPUs it pretends to have.
// With SPMDRUN_STAND_IN_TALLY set, it ends by saying what was launched and called.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "interpreter/cli/command_line.h"
#include "tests/interpreter/backends/cuda/stand_in/stand_in.h"

int main(int argc, char** argv) {
  constexpr int kFailed = 3;
  constexpr int kMisused = 70;  // no verdict has this status, so nothing that checks one can overlook it
  const int status = spmdrun::run_command_line(argc, argv);
  if (std::getenv("SPMDRUN_STAND_IN_TALLY") != nullptr) {
    const spmdrun::stand_in::Launches& launches = spmdrun::stand_in::launches();
    std::fprintf(stderr, "stand-in: %d kernels alone, %d graphs captured, %d launched, %d nodes changed\n",
                 launches.kernels, launches.captures, launches.graphs, launches.changed_nodes);
    std::fprintf(stderr,
                 "stand-in: %d kernels ran, %d of them generated, with %" PRId64 " threads that moved %" PRId64
                 " bytes\n",
                 spmdrun::stand_in::kernels_run(), launches.generated, launches.threads, launches.bytes);
    for (const auto& [call, count] : spmdrun::stand_in::calls())
      std::fprintf(stderr, "stand-in: %d x %s\n", count, call.c_str());
  }
  std::vector<std::string> violations = spmdrun::stand_in::take_violations();
  if (status != kFailed && spmdrun::stand_in::live_objects() > 0) violations.emplace_back("something was never freed");
  for (const std::string& violation : violations) std::fprintf(stderr, "stand-in: %s\n", violation.c_str());
  return violations.empty() ? status : kMisused;
}
