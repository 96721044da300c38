// Did the run give what its replay gave? The audit sees only the replay's steps, so this ties the run to them.
#pragma once

#include <optional>
#include <vector>

#include "interpreter/verify/blame.h"
#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

// The two must have the same bits, except in an output that depends on a sum whose order a library chooses. There each
// element may differ by as much as rounding can move it.
class Repeatability {
 public:
  explicit Repeatability(Subject& subject)
      : subject_(subject), reordered_(subject.graph()), wobbles_(subject.program().outputs.size()) {}

  // Call it with each instruction of the replay.
  void follow(const Instruction& instruction);
  bool may_be_reordered(ValueId value) const { return static_cast<bool>(reordered_.of(value)); }
  // A rank whose piece of the output differs by more than that.
  std::optional<int> find_differing_rank(size_t output, const plain::PerRankTensor& replayed);

 private:
  void add_noisy_copy();

  Subject& subject_;
  Taint reordered_;
  int copies_ = 0;
  std::vector<std::vector<NoiseSamples>> wobbles_;  // for each output
};

}  // namespace spmdrun::verification
