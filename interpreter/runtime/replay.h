#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ops/ir/host_tensor.h"

namespace spmdrun {

// The same run again, stopping at chosen instructions. On a deterministic back end it has the same bits.
class Replay {
 public:
  virtual ~Replay() = default;

  // Runs on to the next execution of a probed instruction, which the caller knows to be `instruction`. Returns its
  // results, or the operand of a Probe. A number comes as a tensor without dimensions.
  virtual std::vector<Pieces> next(int instruction) = 0;
};

// `probed` has an entry for each instruction of the graph. For and Yield cannot be probed.
using StartReplay = std::function<std::unique_ptr<Replay>(const std::vector<bool>& probed)>;

}  // namespace spmdrun
