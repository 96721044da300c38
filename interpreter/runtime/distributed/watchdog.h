#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "interpreter/runtime/distributed/clock.h"
#include "support/diagnostic.h"

namespace spmdrun::distributed {

// Notices that the main thread is stuck in a kernel, a library or a file system. Any thread may call it.
class Watchdog {
 public:
  // It is given the alarm, or nothing if the deadline has passed. Every call of the watchdog blocks while it runs, so
  // if it ends the process, the main thread never gets past its next one.
  using LastResort = std::function<void(const std::optional<Diagnostic>& alarm)>;
  // Called now and then while the watchdog is armed. What it returns is an alarm until the watchdog is disarmed.
  using HealthCheck = std::function<std::optional<Diagnostic>()>;

  Watchdog(Clock& clock, Seconds grace, LastResort last_resort, HealthCheck health_check = nullptr);

  // The main thread must call one of these two again within the grace after `deadline`, or after an alarm.
  void arm(Deadline deadline);
  void disarm();

  // The first alarm stays.
  void raise(Diagnostic alarm);
  bool has_alarm() const { return has_alarm_; }
  std::optional<Diagnostic> alarm() const;

  // Raises an alarm unless it is called again within `time`.
  void feed(Seconds time);

 private:
  bool tick();

  Clock& clock_;
  Seconds grace_;
  LastResort last_resort_;
  HealthCheck health_check_;
  mutable std::mutex mutex_;
  std::optional<Deadline> deadline_;  // while armed
  Seconds overdue_{0};
  Seconds until_next_feed_ = Seconds::max();
  std::optional<Diagnostic> alarm_;
  std::atomic<bool> has_alarm_ = false;
  Clock::Timer timer_;
};

}  // namespace spmdrun::distributed
