// What a command line asks for, and the checks that it overwrites no file that the user needs.
#pragma once

#include "interpreter/api/spmdrun.h"

namespace spmdrun {

enum class Command : uint8_t {
  kRun,
  kCheck,
  kTest,
  kDevices,
  kExplain,
  kPlan,
  kCalibrate,
  kExamples,
  kFix,
  kTorch,
  kGrade,
  kVersion,
  kHelp
};

constexpr int kHelpIndent = 28;

// One value of --ranks or --mesh.
struct MeshOption {
  std::string text;  // "8" or "dp=2,tp=4"
  std::optional<int> ranks;
  std::vector<MeshAxis> axes;

  void apply_to(Overrides& overrides) const {
    overrides.ranks = ranks;
    overrides.mesh = axes;
  }
};

struct Invocation {
  Command command = Command::kRun;
  std::vector<std::string> operands;  // programs, a code to explain, or where a calibration goes
  std::string help;                   // the text to print for kHelp, before it is wrapped at kHelpIndent
  // For each option, how it was given: "`--seed 1`" or "no --seed". Paths are left out, as only rank 0 writes files.
  std::vector<std::string> given;

  // Only `test` may have more than one of each, `plan` more than one mesh, and `grade` more than one seed. Otherwise
  // they are in `overrides` too.
  std::vector<MeshOption> meshes;
  std::vector<DType> dtypes;
  std::vector<uint64_t> seeds;
  Overrides overrides;
  Options options;
  PlanSweep sweep;
  ScriptOptions script;  // of `torch`

  std::string backend = "auto";
  bool verify = true;
  bool show = false;
  bool writes = false;            // `fix --write`
  bool plans = false;             // `plan`, or `test --plan`
  std::string hardware;           // a preset or a file; "" if it was not given
  int jobs = 0;                   // 0 if it was not given
  double memory_bytes = 1 << 30;  // that `grade` allows each submission
  std::string exercise_path;
  std::string rendezvous_path;
  std::string json_path;
  std::string junit_path;
  std::string csv_path;
  std::string trace_path;
  std::string html_path;

  bool compares_plans() const {
    return command == Command::kPlan && (meshes.size() > 1 || sweep.ranks || !sweep.varied.empty());
  }
};

// `arguments` is without the name of the executable. Throws a Refusal, and opens no file.
Invocation parse_invocation(const std::vector<std::string>& arguments);

// Where a command line that was refused asks for JSON, or "". The parser cannot say: in `--ranks --json -`, it takes
// --json for the missing number.
std::string json_path_among(const std::vector<std::string>& arguments);

// Throws a Refusal unless each file that the invocation names can be written, and is neither a program nor another of
// those files.
void validate_destinations(const Invocation& invocation);

// Throws a Refusal if a report would go to one of the files that compiling a program has shown it to read.
void protect_files_read(const Invocation& invocation, const Report& report);
// A refused program may not have shown all of them. So this refuses any library, tensor file or checkpoint's index.
void protect_possible_inputs(const Invocation& invocation);

// Throws a Refusal if the file cannot be written, or holds anything but hardware.
void validate_hardware_destination(const std::string& path);

// Whether JSON may go to `path` when the command line could not be accepted. In `spmdrun --json program.json`, it must
// not.
bool may_overwrite_with_json(const std::string& path);

}  // namespace spmdrun
