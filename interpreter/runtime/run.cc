#include "interpreter/runtime/run.h"

#include <chrono>
#include <new>
#include <stdexcept>
#include <utility>

#include "interpreter/runtime/execution.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

[[noreturn]] void fail_for_memory() {
  fail(ErrorCode::kOutOfMemory, {}, "the host ran out of memory", "make the program smaller, or use fewer ranks");
}

class JobReplay : public Replay {
 public:
  JobReplay(Job job, Backend& backend, const std::vector<bool>& probed)
      : job_(std::move(job)), execution_(job_, backend, probed) {
    execution_.restart();
  }

  std::vector<Pieces> next(int instruction) override try {
    if (execution_.run_to_probe() != instruction) throw std::logic_error("a replay is not where its caller expects");
    std::vector<Pieces> values = execution_.read_probe();
    execution_.leave_probe();
    return values;
  } catch (const std::bad_alloc&) {
    fail_for_memory();
  }

 private:
  Job job_;
  Execution execution_;
};

}  // namespace

RunResult run_job(const Job& job, Backend& backend) try {
  Execution execution(job, backend, {});
  RunResult result;
  for (int64_t run = 0; run <= job.repeat; ++run) {
    execution.restart();
    if (job.before_run) job.before_run();
    const auto start = std::chrono::steady_clock::now();
    execution.run_to_probe();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (run > 0 || job.repeat == 0) result.run_seconds.push_back(taken.count());
  }
  result.outputs = execution.read_probe();
  result.peak_bytes = execution.allocated_bytes();
  result.times = execution.times();
  if (!job.log.instructions.empty()) result.logs = execution.logs();
  return result;
} catch (const std::bad_alloc&) {
  fail_for_memory();
}

std::unique_ptr<Replay> replay_job(const Job& job, Backend& backend, const std::vector<bool>& probed) try {
  return std::make_unique<JobReplay>(job, backend, probed);
} catch (const std::bad_alloc&) {
  fail_for_memory();
}

}  // namespace spmdrun
