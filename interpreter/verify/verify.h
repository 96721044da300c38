// The verdict on a finished run. docs/verification.md describes the method. Its three questions are answered in
// one_device.h (is the program right?), audit.h (did the machine run it right?) and accuracy.h (is the result usable?),
// and output_check.h combines the answers for each output.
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
  const std::vector<Pieces>& outputs;  // in the order of program.outputs
  StartReplay replay;
  bool is_deterministic = true;  // as Backend::is_deterministic
  // Called often, with the present phase and its progress from 0 to 1. It may throw, to cancel the work.
  std::function<void(const char* phase, double done)> progress;
};

Findings verify(const FinishedRun& run);

// Calls `see` each time the run binds one of `names` (or an entry of such a list), in order.
void watch(const FinishedRun& run, const std::vector<std::string>& names, const std::function<void(WatchEvent)>& see);

// An estimate of the peak host memory of verify().
int64_t verification_bytes(const CheckedProgram& program);

}  // namespace spmdrun
