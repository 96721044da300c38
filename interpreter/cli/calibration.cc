#include "interpreter/cli/calibration.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "interpreter/api/free_memory.h"
#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/cli/backends.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/perf/calibrate.h"
#include "interpreter/report/plain_text.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

constexpr int kTimedRuns = 7;

}  // namespace

void validate_hardware_destination(const std::string& path) {
  require_writable(path, "calibrate");
  if (struct stat file = {}; stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0) return;
  try {
    Sources sources;
    parse_hardware(sources, syntax::read_source(path, sources));
  } catch (const Refusal&) {
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("calibrate would overwrite {}, which is not a hardware file", path), "write to another file");
  }
}

std::string calibrated_hardware(const Invocation& invocation) {
  std::vector<GpuInfo> gpus = invocation.backend == "cuda" ? query_cuda().gpus : std::vector<GpuInfo>();
  if (gpus.size() > 1 && !why_no_nccl().empty()) gpus.resize(1);  // all the ranks then share the first
  RunOptions options = invocation.options;
  const int ranks = options.overrides.ranks.value_or(std::max(2, static_cast<int>(gpus.size())));
  if (ranks < 2) refuse(ErrorCode::kBadOption, {}, "one rank has no link to measure", "give --ranks 2 or more");
  options.overrides = {};
  options.verify = false;
  options.repeat = kTimedRuns;

  std::string description;
  Hardware hardware = calibrate(ranks, [&](const std::string& program) {
    Report report = run_program({"calibration", program}, options);
    if (report.verdict != Verdict::kUnverified) {
      const Diagnostic& error = *report.first_error();
      fail(error.code, {}, "while calibrating, " + error.message, error.help);
    }
    description = fmt::format("measured on the {} back end, {}", report.backend, visible(report.backend_description));
    return report.median_seconds();
  });
  hardware.description = description;
  const double memory = gpus.empty()
                            ? free_memory().bytes
                            : static_cast<double>(gpus[0].memory_bytes * std::min<int64_t>(ranks, std::ssize(gpus)));
  hardware.memory_bytes = std::min(memory / ranks, 0x1p60);
  return "# One machine: between_nodes is a copy of inside_node.\n" + hardware_yaml(hardware);
}

}  // namespace spmdrun
