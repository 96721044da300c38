// What a command line asks for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interpreter/api/pipeline.h"
#include "interpreter/frontend/sema/check.h"

namespace spmdrun {

enum class Command : uint8_t { kRun, kCheck, kTest, kDevices, kExplain, kPlan, kCalibrate, kExamples, kVersion, kHelp };

// The values that the command line gives for each. Only `test` may have more than one, and `plan` of meshes.
struct Sweeps {
  std::vector<int> ranks;
  std::vector<std::vector<MeshAxis>> meshes;
  std::vector<DType> dtypes;
  std::vector<uint64_t> seeds;

  size_t mesh_count() const { return ranks.size() + meshes.size(); }
};

struct Invocation {
  Command command = Command::kRun;
  std::vector<std::string> operands;  // programs, a code to explain, or where a calibration goes
  std::string backend = "auto";
  RunOptions options;  // for `test`, without what is swept
  Sweeps sweeps;
  bool show = false;
  int jobs = 0;  // 0 if it was not given
  std::string rendezvous_path;
  std::string json_path;
  std::string junit_path;
  std::string csv_path;
  std::string trace_path;
  std::string html_path;
  bool plans = false;    // `plan`, or `test --plan`
  std::string hardware;  // a preset or a file; "" if it was not given
};

// `arguments` is without the name of the executable. Throws a Refusal, and touches no file.
Invocation parse_invocation(const std::vector<std::string>& arguments);

// Where a command line that may be wrong in other ways asks for JSON, or "".
std::string json_path_among(const std::vector<std::string>& arguments);

}  // namespace spmdrun
