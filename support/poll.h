// Waiting for libraries and peers that have no wait with a time limit.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace spmdrun {

using Deadline = std::chrono::steady_clock::time_point;
using Seconds = std::chrono::duration<double>;

// A time too far off for the clock is never.
inline Deadline deadline_after(Seconds time, Deadline now = Deadline::clock::now()) {
  constexpr Seconds kNever(1e8);
  return time >= kNever ? Deadline::max() : now + std::chrono::duration_cast<Deadline::duration>(time);
}

// Spins at first. Later it sleeps for an eighth of the time waited so far, which bounds the delay that sleeping adds.
struct Backoff {
  std::chrono::microseconds spin{0};
  std::chrono::microseconds max_sleep{4000};

  void pause(Deadline::duration waited) const {
    if (waited >= spin) std::this_thread::sleep_for(std::min<Deadline::duration>(waited / 8, max_sleep));
  }
};

// Returns false if the deadline came first.
template <class Done>
bool poll_until(Deadline deadline, Done done, Backoff backoff = {}) {
  const Deadline start = Deadline::clock::now();
  while (!done()) {
    const Deadline now = Deadline::clock::now();
    if (now >= deadline) return done();
    backoff.pause(now - start);
  }
  return true;
}

}  // namespace spmdrun
