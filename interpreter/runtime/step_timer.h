#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/runtime/device.h"
#include "interpreter/runtime/times.h"

namespace spmdrun {

// Times one rank's steps by its device's clock. The device is asked for the times only when its stamps run out.
class StepTimer {
 public:
  StepTimer(Device& device, const RankPlan& plan, const LogRequest& log) : device_(device), plan_(plan), log_(log) {}

  // What has passed since the last step belongs to none.
  void resume();
  // `step` ends now. It took `time` by the host's clock, or else all that has passed since the last call.
  void count(int step, uint64_t position, const std::optional<InstructionTime>& time = std::nullopt);
  // collect() must come before the next resume() or count().
  bool is_full() const { return stamps_.size() == Device::kStampSlots; }

  struct Fault {
    FaultAt at;
    uint64_t position = 0;
  };
  // Waits for the device.
  std::optional<Fault> collect(Deadline deadline);

  RankTimes times() const;
  const std::vector<StepEvent>& events() const { return events_; }
  bool is_cut() const { return is_cut_; }
  // Called before each run.
  void clear();

 private:
  static constexpr int kNoStep = -1;
  struct Stamp {
    int step = kNoStep;
    uint64_t position = 0;
    std::optional<InstructionTime> time;
  };

  void log(int step, double end, const InstructionTime& time);

  Device& device_;
  const RankPlan& plan_;
  const LogRequest& log_;
  std::vector<Stamp> stamps_;
  std::vector<InstructionTime> times_;  // of each step
  std::vector<int64_t> executions_;     // of each step, if there is a log
  std::vector<StepEvent> events_;
  bool is_cut_ = false;
};

}  // namespace spmdrun
