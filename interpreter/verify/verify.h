// The verdict on a finished run. docs/verification.md describes the method. Its three questions are answered in
// one_device.h (is the program right?), audit.h (did the machine run it right?) and accuracy.h (is the result usable?),
// and output_check.h combines the answers for each output.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/runtime/replay.h"
#include "interpreter/verify/findings.h"

namespace spmdrun {

// Estimates of peak host memory, as doubles because they may be far beyond any machine.
struct VerificationBytes {
  double beside_replay = 0;  // while the ranks run again; 0 if they do not
  double alone = 0;
};

// Each slice repeats some work, so only outputs that take much memory are worth it.
constexpr double kSliceBytes = 1 << 30;

struct FinishedRun {
  const CheckedProgram& program;
  std::span<const Pieces> outputs;  // in the order of program.outputs
  StartReplay replay;
  bool is_deterministic = true;  // as Backend::is_deterministic
  // Called often, with the present phase and its progress from 0 to 1. It may throw, to cancel the work.
  std::function<void(const char* phase, double done)> progress;
  // Called before a stage that needs much memory, beyond what is already held. It throws a Failure if that is not free.
  std::function<void(const char* phase, const VerificationBytes& bytes)> reserve;
  // Outputs that take more than this in f64 are checked in slices.
  double slice_bytes = kSliceBytes;
};

Findings verify(const FinishedRun& run);
// For the first per_rank step that no execution reaches, given a graph with the run's outcomes.
std::vector<Diagnostic> warnings_of_branches_not_run(const Graph& graph);

// Calls `see` each time the run binds one of `names` (or an entry of such a list), in order.
void watch(const FinishedRun& run, const std::vector<std::string>& names, const std::function<void(WatchEvent)>& see);

// What verify() needs if the run is right, and what watch() needs. They reserve more when they come to need it.
VerificationBytes verification_bytes(const CheckedProgram& program);
VerificationBytes watching_bytes(const CheckedProgram& program, const std::vector<std::string>& names);

}  // namespace spmdrun
