#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace spmdrun::cluster {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// What is too far off for the clock is never.
inline Clock::time_point after(Seconds time) {
  constexpr Seconds kNever(1e8);
  return time >= kNever ? Clock::time_point::max() : Clock::now() + std::chrono::duration_cast<Clock::duration>(time);
}

// Sleeps between polls, for an eighth of the time waited so far, so that processes which share a core leave it free.
template <class Done>
bool wait_until(Clock::time_point deadline, const Done& done) {
  constexpr Clock::duration kLongestNap = std::chrono::milliseconds(4);
  const Clock::time_point start = Clock::now();
  while (!done()) {
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return false;
    std::this_thread::sleep_for(std::min((now - start) / 8, kLongestNap));
  }
  return true;
}

}  // namespace spmdrun::cluster
