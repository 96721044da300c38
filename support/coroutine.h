#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace spmdrun {

// A function that can pause at any depth of calls, which C++20's own coroutines cannot. It has a thread for its stack,
// but never runs at the same time as the one that resumes it.
class Coroutine {
 public:
  explicit Coroutine(std::function<void()> body) : body_(std::move(body)) {}
  Coroutine(const Coroutine&) = delete;
  Coroutine& operator=(const Coroutine&) = delete;
  // A body that has paused is unwound.
  ~Coroutine();

  // Runs the body until it pauses or ends, and rethrows what it throws. Returns whether it has ended.
  bool resume();
  // Called by the body.
  void yield();

 private:
  struct Cancelled {};

  void run();
  // Hands over to the other side, and waits for it to hand back.
  void switch_to(bool body);

  std::function<void()> body_;
  std::mutex mutex_;
  std::condition_variable turn_;
  bool body_runs_ = false;
  bool has_ended_ = false;
  bool is_cancelled_ = false;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace spmdrun
