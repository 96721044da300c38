#include "interpreter/runtime/distributed/watchdog.h"

#include <utility>

namespace spmdrun::cluster {
namespace {

// Time is counted in ticks, so that none passes while the whole job is suspended.
constexpr std::chrono::milliseconds kTick(100);

}  // namespace

Watchdog::Watchdog(Seconds grace, std::function<void(const std::optional<Diagnostic>&)> last_resort,
                   std::function<std::optional<Diagnostic>()> poll)
    : grace_(grace), last_resort_(std::move(last_resort)), poll_(std::move(poll)), thread_([this] { keep_watch(); }) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    is_dismissed_ = true;
  }
  dismissal_.notify_all();
  thread_.join();
}

void Watchdog::arm(Clock::time_point deadline) {
  const std::lock_guard lock(mutex_);
  is_armed_ = true;
  deadline_ = deadline;
  overdue_ = {};
}

void Watchdog::disarm() {
  std::unique_lock lock(mutex_);
  dismissal_.wait(lock, [this] { return !has_given_up_; });
  is_armed_ = false;
}

void Watchdog::raise(Diagnostic alarm) {
  const std::lock_guard lock(mutex_);
  if (!alarm_) alarm_ = std::move(alarm);
  has_alarm_ = true;
}

std::optional<Diagnostic> Watchdog::alarm() const {
  const std::lock_guard lock(mutex_);
  return alarm_;
}

void Watchdog::feed(Seconds time) {
  const std::lock_guard lock(mutex_);
  food_ = time;
}

void Watchdog::keep_watch() {
  std::unique_lock lock(mutex_);
  while (!dismissal_.wait_for(lock, kTick, [this] { return is_dismissed_; })) {
    if (food_ && (*food_ -= kTick).count() < 0 && !alarm_) {
      alarm_ = {ErrorCode::kLostRank,
                "the other ranks are out of reach: a call to MPI or to the rendezvous folder has not returned",
                {},
                "see whether a process was stopped, or a host has lost its network"};
      has_alarm_ = true;
    }
    if (!is_armed_) continue;
    const std::optional<Diagnostic> alarm = alarm_ || !poll_ ? alarm_ : poll_();
    if ((!alarm && Clock::now() < deadline_) || (overdue_ += kTick) < grace_) continue;
    has_given_up_ = true;
    lock.unlock();
    last_resort_(alarm);
    return;
  }
}

}  // namespace spmdrun::cluster
