#include "interpreter/runtime/distributed/watchdog.h"

#include <utility>

namespace spmdrun::distributed {
namespace {

// Time is counted in ticks, so that none passes while the whole job is suspended.
constexpr Seconds kTick(0.1);

}  // namespace

Watchdog::Watchdog(Clock& clock, Seconds grace, LastResort last_resort, HealthCheck health_check)
    : clock_(clock),
      grace_(grace),
      last_resort_(std::move(last_resort)),
      health_check_(std::move(health_check)),
      timer_(clock.repeat(kTick, [this] { return tick(); })) {}

void Watchdog::arm(Deadline deadline) {
  const std::lock_guard lock(mutex_);
  deadline_ = deadline;
  overdue_ = {};
}

void Watchdog::disarm() {
  const std::lock_guard lock(mutex_);
  deadline_.reset();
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
  until_next_feed_ = time;
}

bool Watchdog::tick() {
  const std::lock_guard lock(mutex_);
  if ((until_next_feed_ -= kTick).count() < 0 && !alarm_) {
    alarm_ = {ErrorCode::kLostRank,
              "the other ranks cannot be reached: a call to MPI or to the rendezvous folder has not returned",
              {},
              "check whether a process was stopped, or a host has lost its network"};
    has_alarm_ = true;
  }
  if (!deadline_) return true;
  const std::optional<Diagnostic> alarm = alarm_ || !health_check_ ? alarm_ : health_check_();
  if ((!alarm && clock_.now() < *deadline_) || (overdue_ += kTick) < grace_) return true;
  last_resort_(alarm);
  return false;
}

}  // namespace spmdrun::distributed
