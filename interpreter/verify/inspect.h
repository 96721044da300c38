// A run's values beside one device's, for --watch and the page. Nothing here decides a verdict.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter/verify/context.h"

namespace spmdrun {

// Whether `name` is one of `names`, or an entry of a list that is.
bool is_watched(const std::string& name, const std::vector<std::string>& names);

// A value's worst replica, and what it should be.
struct ValuePair {
  HostTensor got;
  HostTensor wanted;
  std::vector<int> ranks;  // that hold it, unless all the replicas are equally far off
  double rel_error = 0;    // NaN if the shapes differ, or an element is NaN
};

// Whether there is memory for a replay that gives every binding, the elided ones too, perhaps beside one device.
bool has_room_for_elided(const FinishedRun& run, bool compares);

// Evaluates one device, just far enough to keep up with a replay.
class OneDeviceValues {
 public:
  OneDeviceValues(const FinishedRun& run, const char* phase, const verification::BothObserved& observed);

  // These two take the replay's cursor, at a Probe. They give nothing if one device does not reach that point.
  std::optional<HostTensor> value_at(const Cursor& cursor);
  // It also takes an Input, where one device has the first replica.
  std::optional<ValuePair> compare_at(const Cursor& cursor, const Pieces& pieces);
  // Call it after the replay. It gives nothing if the output has no elements on one side.
  std::optional<ValuePair> compare_output(size_t output);

 private:
  std::optional<ValueId> seek(const Cursor& cursor) {
    return finder_.seek(cursor.key(context_.graph().instructions[cursor.at()]));
  }

  verification::Context context_;
  const char* phase_;
  eval::Evaluator one_device_;
  eval::ProbeFinder finder_{one_device_, [this]() -> const Instruction& { return context_.step(one_device_, phase_); }};
  std::vector<verification::Comparand> wanted_;
};

}  // namespace spmdrun
