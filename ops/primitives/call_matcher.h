// How a communication step meets the calls of ranks that are at other steps.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ops/ir/builder.h"
#include "placement/matcher.h"

namespace spmdrun {

// One call, as the active ranks make it. Calls that pair up must agree in `name`, `options` and their operands' types.
struct RankCall {
  enum Shapes : uint8_t { kEqualSizes, kEqualButOne, kAnySizes };

  Matcher::Kind kind = Matcher::kCollective;
  AxisSet axes = 0;
  Extent peer;  // of a message
  std::string name;
  std::string options;  // "op=max, root=0"
  Shapes shapes = kEqualSizes;
  int uneven_dim = 0;              // of kEqualButOne
  std::vector<ValueRef> operands;  // of a recv: tensors like those that it expects
  std::vector<std::string> labels;
  bool keeps_pieces = false;      // each rank's results are its operands, so it need not wait for the others
  bool is_synchronizing = false;  // its ranks wait for it even if they need no result
  // Builds the step once for all the calls that have paired up, from each rank's own operands. A message has none.
  std::function<std::vector<ValueRef>(std::vector<ValueRef> operands)> emit;
};

class CallMatcher {
 public:
  virtual ~CallMatcher() = default;

  // Returns its results once it has been matched.
  virtual std::vector<ValueRef> call(RankCall call) = 0;
  // Returns a handle, for which wait() gives the results.
  virtual int start(RankCall call) = 0;
  virtual std::vector<ValueRef> wait(int handle) = 0;
};

// False if every group over `axes` is certain to make the call as one, so that it can simply be emitted.
inline bool needs_matching(Builder& builder, AxisSet axes) {
  return (builder.active().axes() & axes) != 0 || builder.predicate();
}

}  // namespace spmdrun
