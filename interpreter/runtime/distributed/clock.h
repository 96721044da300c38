#pragma once

#include <functional>
#include <memory>

#include "support/poll.h"

namespace spmdrun::distributed {

// The time that heartbeats, timeouts and the watchdog go by. This is the real one; tests override it with a fake.
class Clock {
 public:
  // Destroying it stops the task, and waits for a call that is under way.
  using Timer = std::shared_ptr<void>;

  static Clock& real();
  virtual ~Clock() = default;

  virtual Deadline now() const { return Deadline::clock::now(); }
  Deadline after(Seconds time) const { return deadline_after(time, now()); }
  // Returns false if the deadline came first.
  virtual bool wait_until(Deadline deadline, const std::function<bool()>& done) { return poll_until(deadline, done); }
  // Calls `task` on a thread of its own, with `pause` before each call, for as long as it returns true.
  virtual Timer repeat(Seconds pause, std::function<bool()> task);
};

}  // namespace spmdrun::distributed
