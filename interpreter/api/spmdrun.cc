// The parts of the public header that link the CUDA back end and the report writers.
#include "interpreter/api/spmdrun.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/api/free_memory.h"
#include "interpreter/api/local_executor.h"
#include "interpreter/report/formats.h"
#include "interpreter/report/text.h"

namespace spmdrun {

std::shared_ptr<Executor> local_executor(const std::string& backend) {
  return std::make_shared<LocalExecutor>(backend);
}

Hardware measure_hardware(const Options& options, std::optional<int> asked_ranks) {
  constexpr int kTimedRuns = 7;
  const bool is_cuda = options.executor && options.executor->backend_name() == "cuda";
  std::vector<GpuInfo> gpus = is_cuda ? query_cuda().gpus : std::vector<GpuInfo>();
  if (gpus.size() > 1 && !why_no_nccl().empty()) gpus.resize(1);  // all the ranks then share the first
  const int ranks = asked_ranks.value_or(std::max(2, static_cast<int>(gpus.size())));
  if (ranks < 2) refuse(ErrorCode::kBadOption, {}, "one rank has no link to measure", "give --ranks 2 or more");

  const Options timed = {.executor = options.executor, .repeat = kTimedRuns, .on_stuck = options.on_stuck};
  std::string description;
  Hardware hardware = calibrate(ranks, [&](const std::string& text) {
    const Report report = Program::compile({"calibration", text}).run(timed);
    if (const Diagnostic* error = report.first_error()) {
      fail(error->code, {}, "while calibrating, " + error->message, error->help);
    }
    description = fmt::format("measured on the {} back end, {}", report.backend, visible(report.backend_description));
    return report.median_seconds();
  });
  hardware.description = description;
  const double memory = gpus.empty()
                            ? free_memory().bytes
                            : static_cast<double>(gpus[0].memory_bytes * std::min<int64_t>(ranks, std::ssize(gpus)));
  hardware.memory_bytes = std::min(memory / ranks, 0x1p60);
  return hardware;
}

std::string to_text(const Report& report) { return report_text(report).all(); }
std::string to_json(const Report& report) { return report_json(report); }

}  // namespace spmdrun
