#pragma once

#include <functional>
#include <optional>

#include "interpreter/runtime/backend.h"
#include "interpreter/runtime/distributed/peers.h"
#include "interpreter/runtime/distributed/watchdog.h"

namespace spmdrun::cuda {

// NCCL's calls have no deadline, and some block: those that connect wait for every peer, and any may wait for a GPU
// that hangs. Aborting a communicator while a thread is inside it is not safe, so a call that stays blocked is never
// left.
class NcclWatchdog {
 public:
  // `peers` is null unless each rank has a process of its own.
  explicit NcclWatchdog(Peers* peers) : peers_(peers) {}

  void set_last_resort(Backend::LastResort last_resort) { last_resort_ = std::move(last_resort); }

  // Makes the calls on this thread. If they are still blocked a little after the deadline, or after another process has
  // failed, the watchdog's thread calls the last resort, and this never returns. `step` is the one to name.
  void watch(Deadline deadline, Span step, const std::function<void()>& calls);

  // For NCCL's calls that end communicators, which may hang too. They get a thread of their own, which is left behind
  // if they take more than a few seconds.
  static void run_or_abandon(std::function<void()> calls);

 private:
  std::optional<Diagnostic> failure_of_a_peer() const;
  void give_up(const std::optional<Diagnostic>& cause) const;

  Peers* peers_;
  Backend::LastResort last_resort_;
  Span step_;
  std::optional<distributed::Watchdog> watchdog_;  // started by the first call
};

}  // namespace spmdrun::cuda
