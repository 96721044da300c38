#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/runtime/replay.h"
#include "interpreter/verify/findings.h"

namespace spmdrun {

struct FinishedRun {
  const CheckedProgram& program;
  const Sources& sources;
  const std::vector<Pieces>& outputs;  // in the order of program.outputs
  StartReplay replay;
  bool is_deterministic = true;  // as Backend::is_deterministic
  // Called often with what is being done and how much of it is done, from 0 to 1. It may throw, to end the work.
  std::function<void(const char* phase, double done)> progress;
};

Findings verify(const FinishedRun& run);

// Calls `see` each time the run binds one of `names` (or an entry of such a list), in order.
void watch(const FinishedRun& run, const std::vector<std::string>& names, const std::function<void(WatchEvent)>& see);

// About the most host memory that verify() needs at once.
int64_t verification_bytes(const CheckedProgram& program);

}  // namespace spmdrun
