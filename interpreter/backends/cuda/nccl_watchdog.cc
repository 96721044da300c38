#include "interpreter/backends/cuda/nccl_watchdog.h"

#include <atomic>
#include <future>
#include <thread>
#include <utility>

#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/backends/cuda/nccl_library.h"

namespace spmdrun::cuda {
namespace {

// Shorter than that of a launched job's own watchdog, which knows less of the cause.
constexpr Seconds kGrace(2);
constexpr Seconds kMaxClosing(5);

std::atomic<bool> given_up = false;

}  // namespace

std::optional<Diagnostic> NcclWatchdog::failure_of_a_peer() const try {
  if (peers_ != nullptr) peers_->check();
  return std::nullopt;
} catch (const DiagnosedError& error) {
  return error.diagnostics.front();
}

void NcclWatchdog::give_up(const std::optional<Diagnostic>& cause) const {
  given_up = true;
  const char* doing = step_.exists() ? "queueing this step" : "connecting the GPUs";
  last_resort_(cause.value_or(Diagnostic{
      ErrorCode::kTimeout, std::string("NCCL was still ") + doing + " when the time ran out", step_, kNcclHelp}));
}

void NcclWatchdog::watch(Deadline deadline, Span step, const std::function<void()>& calls) {
  if (!last_resort_) return calls();
  if (!watchdog_) {
    watchdog_.emplace(
        distributed::Clock::real(), kGrace, [this](const std::optional<Diagnostic>& cause) { give_up(cause); },
        [this] { return failure_of_a_peer(); });
  }
  step_ = step;
  watchdog_->arm(deadline);
  try {
    calls();
  } catch (...) {
    watchdog_->disarm();
    throw;
  }
  watchdog_->disarm();
}

void NcclWatchdog::run_or_abandon(std::function<void()> calls) {
  std::packaged_task<void()> task(std::move(calls));
  const std::future<void> returned = task.get_future();
  std::thread thread(std::move(task));
  if (returned.wait_for(kMaxClosing) == std::future_status::ready) return thread.join();
  given_up = true;
  thread.detach();
}

}  // namespace spmdrun::cuda

bool spmdrun::is_cuda_stuck() { return cuda::given_up; }
