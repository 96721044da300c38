// Where the time of a run went.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace spmdrun {

// Summed over an instruction's executions in one run.
struct InstructionTime {
  double seconds = 0;          // computing, or packing and moving data
  double waiting_seconds = 0;  // for a peer to arrive

  InstructionTime& operator+=(const InstructionTime& other) {
    seconds += other.seconds;
    waiting_seconds += other.waiting_seconds;
    return *this;
  }
  InstructionTime operator*(double factor) const { return {seconds * factor, waiting_seconds * factor}; }
};

// What one rank's steps took. An instruction may have several entries, or none.
struct TimedInstruction {
  int instruction = 0;
  InstructionTime time;
};
using RankTimes = std::vector<TimedInstruction>;

// Adds up times by entry, one rank after another, and keeps each entry's longest.
class LongestTimes {
 public:
  explicit LongestTimes(size_t entries) : longest_(entries), own_(entries) {}

  void add(size_t entry, const InstructionTime& time) {
    const InstructionTime& own = own_[entry] += time;
    InstructionTime& most = longest_[entry];
    most = {std::max(most.seconds, own.seconds), std::max(most.waiting_seconds, own.waiting_seconds)};
    touched_.push_back(entry);
  }
  void end_rank() {
    for (const size_t entry : touched_) own_[entry] = {};
    touched_.clear();
  }
  const std::vector<InstructionTime>& longest() const { return longest_; }

 private:
  std::vector<InstructionTime> longest_;
  std::vector<InstructionTime> own_;
  std::vector<size_t> touched_;
};

// For each instruction, the time of the rank on which it took longest.
inline std::vector<InstructionTime> longest_times(const std::vector<RankTimes>& ranks, size_t instructions) {
  LongestTimes times(instructions);
  for (const RankTimes& rank : ranks) {
    for (const TimedInstruction& timed : rank) times.add(timed.instruction, timed.time);
    times.end_rank();
  }
  return times.longest();
}

// A step of a rank's plan, as far as a log needs it.
struct LoggedStep {
  enum Kind : uint8_t { kCompute, kPost, kFinish };

  Kind kind = kCompute;
  int instruction = 0;
  uint64_t exchange = 0;     // the same for a post and a finish, and on all members
  std::vector<int> readers;  // of a post: ranks that its data goes to; in a ring, the next
};

// One execution of a step, by its device's clock.
struct StepEvent {
  int step = 0;
  int64_t execution = 0;  // how often the step had run before
  double begin = 0;
  InstructionTime time;

  double end() const { return begin + time.seconds + time.waiting_seconds; }
};

// Which executions of steps a run records one by one.
struct LogRequest {
  std::vector<bool> instructions;  // one for each, or none for no log
  size_t most_events = 0;          // of each rank
};

struct RankLog {
  std::vector<LoggedStep> steps;
  std::vector<StepEvent> events;  // in order
  bool is_cut = false;            // later events were left out
};

}  // namespace spmdrun
