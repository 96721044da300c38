// A run's values beside what they should be, for showing. Nothing here decides a verdict.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "interpreter/verify/verify.h"

namespace spmdrun {

// The replica that is furthest off.
struct Contrast {
  HostTensor got;
  HostTensor wanted;
  std::vector<int> ranks;  // that hold it, unless all the replicas are equally far off
  double rel_error = 0;    // NaN if the shapes differ, or an element is NaN
};

class Counterparts {
 public:
  explicit Counterparts(const FinishedRun& run);
  ~Counterparts();

  // One device starts from the first replica.
  std::optional<Contrast> at_input(ValueId input, const Pieces& pieces) const;
  // `pieces` are of the operand of `mark`, and keys must rise. Nothing if one device never comes by.
  std::optional<Contrast> at_probe(const Instruction& probe, const std::vector<int64_t>& key, const Pieces& pieces);
  // After the last mark. Nothing if an output has no elements on one side.
  std::optional<Contrast> at_output(size_t output);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace spmdrun
