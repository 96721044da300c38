#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "support/poll.h"

namespace spmdrun::distributed {

// The time that heartbeats, timeouts and the watchdog go by. This is the real one; tests override it with a fake.
class Clock {
 public:
  // Destroying it stops the task, and waits for a call that is under way.
  using Timer = std::shared_ptr<void>;

  static Clock& real() {
    static Clock* const clock = new Clock;  // never destroyed, since timers may run while the process exits
    return *clock;
  }
  virtual ~Clock() = default;

  virtual Deadline now() const { return Deadline::clock::now(); }
  Deadline after(Seconds time) const { return deadline_after(time, now()); }
  // Returns false if the deadline came first.
  virtual bool wait_until(Deadline deadline, const std::function<bool()>& done) { return poll_until(deadline, done); }
  // Calls `task` on a thread of its own, with `pause` before each call, for as long as it returns true.
  virtual Timer repeat(Seconds pause, std::function<bool()> task) {
    return std::make_shared<std::jthread>([pause, task = std::move(task)](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any stopping;
      while (!stopping.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); })) {
        if (!task()) return;
      }
    });
  }
};

}  // namespace spmdrun::distributed
