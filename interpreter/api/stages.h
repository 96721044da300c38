// The stages between a program's text and its report. Each returns a value, or throws a Refusal or a Failure.
#pragma once

#include "interpreter/api/executor.h"
#include "interpreter/api/free_memory.h"
#include "interpreter/api/spmdrun.h"
#include "interpreter/compiler/plan.h"
#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/io/checkpoints.h"
#include "interpreter/verify/verify.h"

namespace spmdrun {

namespace syntax {
struct Program;
}

struct Error {
  Verdict verdict = Verdict::kFailed;  // or kRefused
  std::vector<Diagnostic> diagnostics;
};

// Does `work`, and returns whatever it throws.
std::optional<Error> attempt(const std::function<void()>& work);

struct Compiled {
  std::string path;
  Overrides overrides;
  Sources sources;
  bool was_read = false;                  // then its text is source 0
  std::optional<Mesh> mesh;               // once it has been parsed
  std::optional<CheckedProgram> program;  // or else there is an error
  std::optional<Error> error;
  std::vector<ValueId> outputs;
  std::vector<FileUse> files;                   // that it imports or reads tensors from, as far as it has got
  std::shared_ptr<const syntax::Program> tree;  // if it is refused after it was parsed, for the page
};

// With the folder that the program's files are relative to: its own or its exercise's, unless one is given.
Overrides with_folder(Overrides overrides, const std::string& path);

// A copy of the program whose inputs come from `options`, and point into it.
CheckedProgram bind_inputs(const CheckedProgram& program, const Options& options);

// Searches for at most `seconds`, on CPU ranks in this process, and amends the first error of a mismatch.
void look_for_fix(const Compiled& compiled, const Options& options, double seconds,
                  const std::function<void(double done)>& progress, Findings& findings);

// Where the bytes and the time went, or would go.
struct Profile {
  std::shared_ptr<Accounts> accounts;
  std::shared_ptr<const Prediction> prediction;
  std::vector<Diagnostic> warnings;
};

// What the stages of one call have returned. Those after an error leave their fields empty.
struct Results {
  bool has_begun = false;  // the processes agree on the program
  std::vector<TrafficRow> traffic;
  std::vector<StepRow> steps;
  std::vector<int64_t> planned_bytes;
  std::vector<RankLoad> loads;
  Machine machine = {"none"};
  std::vector<int64_t> measured_bytes;
  std::vector<double> run_seconds;
  std::shared_ptr<const Timeline> timeline;
  std::vector<Diagnostic> count_warnings;
  std::vector<Diagnostic> timeline_warnings;
  Profile profile;
  std::string listing;
  Findings findings;
  std::vector<Watched> watched;
  std::optional<Verdict> if_faultless;  // set once there is enough for a verdict
  std::shared_ptr<const page::PageModel> page;
  std::vector<Pieces> pieces;
  std::vector<HostTensor> wholes;
};

// Checks the number of ranks, the names to watch, and that neither `files` nor a bound input is `save_path`.
void validate_options(const CheckedProgram& program, std::vector<FileUse> files, const Options& options);

// A run's share of the free memory. It waits for this process's other runs while they are what keeps it from fitting.
class MemoryClaim {
 public:
  MemoryClaim(const CheckedProgram& program, const Results& results, const Backend& backend, const Options& options,
              bool verifies);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

  // As FinishedRun::reserve. What the process holds by then is no longer free, so this replaces the claim.
  void renew(const char* phase, const VerificationBytes& bytes);

 private:
  // Gives the free memory if `bytes` will never fit.
  std::optional<FreeMemory> acquire(double bytes);
  void release();

  double rank_bytes_ = 0;
  int64_t bytes_ = 0;
};

// Asks the job for the logs and the NVTX ranges that the options need.
void instrument(Job& job, const Backend& backend, const Sources& sources, const Options& options);
// `replay`, if it is given, measures the codecs' errors.
Profile make_profile(const Graph& graph, const std::vector<TrafficRow>& traffic, const Options& options,
                     const RunResult& run = {}, const StartReplay& replay = nullptr);
// Fills in the profile and the planned bytes of `results`, which has the traffic.
void add_prediction(const Graph& graph, const Plan& plan, const Hardware& hardware, const Options& options,
                    Results& results);
std::vector<Diagnostic> timeline_warnings(const Timeline& timeline, const Mesh& mesh);

Report assemble_report(const Compiled& compiled, Results results, const std::optional<Error>& error = std::nullopt);

}  // namespace spmdrun
