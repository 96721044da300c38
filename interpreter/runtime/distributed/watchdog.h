#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "interpreter/runtime/distributed/waiting.h"
#include "support/diagnostic.h"

namespace spmdrun::cluster {

// Ends a process whose main thread is stuck in a kernel, a library or a file system. Any thread may call it.
class Watchdog {
 public:
  // `last_resort` must not return. It is given the alarm, or nothing if the deadline has passed. While the watchdog is
  // armed, its thread calls `poll` now and then, and what that returns is an alarm until it is disarmed.
  Watchdog(Seconds grace, std::function<void(const std::optional<Diagnostic>& alarm)> last_resort,
           std::function<std::optional<Diagnostic>()> poll = nullptr);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // The main thread must call one of these two again within the grace after `deadline`, or after an alarm. Once
  // the last resort has begun, disarm() never returns.
  void arm(Clock::time_point deadline);
  void disarm();

  // The first alarm stays.
  void raise(Diagnostic alarm);
  bool has_alarm() const { return has_alarm_; }
  std::optional<Diagnostic> alarm() const;

  // Raises an alarm unless it is called again within `time`.
  void feed(Seconds time);

 private:
  void keep_watch();

  Seconds grace_;
  std::function<void(const std::optional<Diagnostic>&)> last_resort_;
  std::function<std::optional<Diagnostic>()> poll_;
  mutable std::mutex mutex_;
  std::condition_variable dismissal_;
  bool is_dismissed_ = false;
  bool is_armed_ = false;
  bool has_given_up_ = false;
  Clock::time_point deadline_;
  Seconds overdue_{0};
  std::optional<Seconds> food_;
  std::optional<Diagnostic> alarm_;
  std::atomic<bool> has_alarm_ = false;
  std::thread thread_;
};

}  // namespace spmdrun::cluster
