#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "ops/ir/kernels.h"
#include "support/diagnostic.h"
#include "support/poll.h"

namespace spmdrun {

struct FaultAt {
  KernelFault fault;
  int instruction = 0;
};

// A failure of queued work, which may be found at a later step, and on another rank that shares the queue.
class QueuedFailure : public Failure {
 public:
  QueuedFailure(Diagnostic diagnostic, int rank, std::optional<int> instruction = std::nullopt)
      : Failure(std::move(diagnostic)), rank(rank), instruction(instruction) {}

  int rank;
  std::optional<int> instruction;  // as given to launch(), unless the diagnostic already has its span
};

// The failure of another process, which ended a wait in this one. It says already whose it is.
class PeerFailure : public Failure {
 public:
  explicit PeerFailure(const Failure& failure) : Failure(failure) {}
};

// Of an exchange that ran beside a device's queue.
struct ExchangeTime {
  double seconds = 0;
  double waiting_seconds = 0;  // for which the queue stood still
};

// One rank's memory and arithmetic. Work may be queued, and then runs in the order asked. One thread at a time calls a
// device. Its errors are thrown as a Failure, to which the executor adds the step and the rank.
class Device {
 public:
  virtual ~Device() = default;

  // Aligned to 256 bytes, and kept until release(). Called only while no exchange is in flight.
  virtual std::byte* allocate(size_t bytes) = 0;
  virtual void release(std::byte* memory) noexcept = 0;

  // Both return once the host's buffer is done with.
  virtual void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) = 0;
  virtual void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) = 0;

  // Called before the run, while no exchange is in flight, for each FusedKernel of the rank's plan. Its pointers are
  // not set, and it will be launched `executions` times.
  virtual void prepare(const FusedKernel& /*kernel*/, int64_t /*executions*/) {}
  // A device may defer kernels, to start them together.
  virtual void launch(const Kernel& kernel, int instruction) = 0;
  // Starts the deferred kernels, as uploads, downloads and synchronize() do. It is called before an exchange is posted
  // or polled, when a loop begins, and when the rank stops at a probe.
  virtual void flush() {}
  // An iteration ends, so the kernels up to the next call may be those since the last.
  virtual void mark_iteration() {}
  // Waits for all queued work, and returns the first fault since the last call.
  virtual std::optional<FaultAt> synchronize(Deadline deadline) = 0;

  // Notes, in `slot`, the time at which the queue reaches this point.
  static constexpr int kStampSlots = 256;
  virtual void stamp(int slot) = 0;
  // That time, in seconds since the back end opened. Valid after synchronize().
  virtual double stamped_seconds(int slot) = 0;
  // Likewise, of the exchange that was polled to its end just before that stamp, if it ran beside the queue.
  virtual std::optional<ExchangeTime> exchange_time(int /*slot*/) { return std::nullopt; }
};

}  // namespace spmdrun
