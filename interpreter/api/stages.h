// The stages between a program's text and its report. Any of them may throw a Refusal or a Failure.
#pragma once

#include "interpreter/api/executor.h"
#include "interpreter/api/spmdrun.h"
#include "interpreter/compiler/plan.h"
#include "interpreter/frontend/sema/checked_program.h"

namespace spmdrun {

struct Error {
  Verdict verdict = Verdict::kFailed;  // or kRefused
  std::vector<Diagnostic> diagnostics;
};

// Does `work`, and returns whatever it throws.
std::optional<Error> attempt(const std::function<void()>& work);

// A copy of the program whose inputs come from `options`, and point into it.
CheckedProgram bind_inputs(const CheckedProgram& program, const Options& options);

// Checks the number of ranks, the names to watch, and that the program does not read `save_path`.
void validate_options(const CheckedProgram& program, const Options& options);

// A run's share of the free memory. It waits for this process's other runs while they are what keeps it from fitting.
class MemoryClaim {
 public:
  // `report` has the planned memory and the processes. `evaluates` says whether the f64 evaluator will run.
  MemoryClaim(const CheckedProgram& program, const Report& report, const Backend& backend, const Options& options,
              bool evaluates);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

 private:
  int64_t bytes_ = 0;
};

// Asks the job for the logs and the NVTX ranges that the options need.
void instrument(Job& job, const Backend& backend, const Sources& sources, const Options& options);
void add_timeline(const Graph& graph, const Options& options, const RunResult& run, Report& report);
// Adds up the report's traffic and the times of `run`. `replay`, if it is given, measures the codecs' errors.
Accounts& add_accounts(const Graph& graph, const Options& options, const RunResult& run, const StartReplay& replay,
                       Report& report);
// Adds the planned memory, and accounts whose times come from the cost model.
void add_prediction(const Graph& graph, const Options& options, const Plan& plan, const Hardware& hardware,
                    Report& report);

// Checks the budget, and sets the verdict and its cause. The verdict is `if_faultless` unless something is wrong.
void decide_verdict(const CheckedProgram& program, const std::vector<int64_t>& planned_bytes, bool is_inconclusive,
                    Verdict if_faultless, Report& report);

}  // namespace spmdrun
