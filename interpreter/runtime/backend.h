#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "interpreter/runtime/device.h"
#include "interpreter/runtime/transport.h"

namespace spmdrun {

// The devices and the transport for one mesh. It serves any number of runs, one after another.
class Backend {
 public:
  virtual ~Backend() = default;

  // "cpu" or "cuda".
  virtual std::string name() const = 0;
  // What really runs, for people: "4 ranks on 2 threads".
  virtual std::string description() const = 0;
  // How many threads may step ranks at once.
  virtual int workers() const = 0;
  // Whether the devices' memory is the host's.
  virtual bool uses_host_memory() const = 0;
  // Whether a second run gives the same bits. cuBLAS and NCCL may add in another order.
  virtual bool is_deterministic() const { return true; }
  // The one rank that this process runs, if other processes run the rest.
  virtual std::optional<int> only_rank() const { return std::nullopt; }

  // Called before each run, and before its buffers are allocated, with every set of axes that it exchanges over and
  // the bytes in its largest buffer that is reduced. Forgets any exchange left by a run that was abandoned.
  virtual void prepare(std::span<const AxisSet> groups, int64_t largest_reduction, Deadline deadline) = 0;

  // For a library call that is still blocked after the deadline, and cannot be interrupted. Another thread then calls
  // the last resort, which must not return.
  using LastResort = std::function<void(const Diagnostic& why)>;
  virtual void set_last_resort(const LastResort& /*last_resort*/) {}

  // With only_rank(): moves every posted exchange on, and says whether all have finished. Until then their buffers may
  // be written to at any time.
  virtual bool poll_exchanges() { return true; }

  virtual Device& device(int rank) = 0;
  virtual Transport& transport() = 0;
};

}  // namespace spmdrun
