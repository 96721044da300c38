#pragma once

#include "interpreter/compiler/exchange.h"

namespace spmdrun {

// Moves buffers between ranks, and never blocks. A rank may have several exchanges posted. Different threads may call
// it for different ranks. Its errors are thrown as a Failure.
class Transport {
 public:
  virtual ~Transport() = default;

  // `send` holds its data once the work already launched on the rank's device has run. The exchange, and what it
  // points to, stay untouched until poll() has returned true for it.
  virtual void post(int rank, const Exchange& exchange) = 0;

  // True once work launched on the rank's device from now on may read `receive` and overwrite `send`. It does what
  // work it can. Polling one exchange of each waiting rank, in turn, must be enough for all of them to finish.
  virtual bool poll(int rank, const Exchange& exchange) = 0;
};

}  // namespace spmdrun
