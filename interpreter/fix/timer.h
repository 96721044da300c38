// The time limit of a search, and the caller's way to cancel it.
#pragma once

#include <exception>
#include <functional>
#include <utility>

#include "support/poll.h"

namespace spmdrun::fix {

struct OutOfTime : std::exception {};

class Timer {
 public:
  Timer(double seconds, std::function<void(double done)> progress)
      : seconds_(seconds), deadline_(deadline_after(Seconds(seconds), start_)), progress_(std::move(progress)) {}

  bool has_run_out() const { return Deadline::clock::now() >= deadline_; }
  // Throws OutOfTime. Any thread may call it.
  void check() const {
    if (has_run_out()) throw OutOfTime();
  }

  // Reports progress too. The errors of an edited program are dropped, so the caller's own is kept and thrown again.
  void poll() {
    rethrow_if_cancelled();
    check();
    try {
      progress_(Seconds(Deadline::clock::now() - start_).count() / seconds_);
    } catch (...) {
      cancellation_ = std::current_exception();
      throw;
    }
  }
  void rethrow_if_cancelled() const {
    if (cancellation_) std::rethrow_exception(cancellation_);
  }

 private:
  double seconds_;
  Deadline start_ = Deadline::clock::now();
  Deadline deadline_;
  std::function<void(double)> progress_;
  std::exception_ptr cancellation_;
};

}  // namespace spmdrun::fix
