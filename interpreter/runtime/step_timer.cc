#include "interpreter/runtime/step_timer.h"

#include <algorithm>

namespace spmdrun {

void StepTimer::resume() {
  if (!stamps_.empty() && stamps_.back().step == kNoStep) stamps_.pop_back();
  count(kNoStep, 0);
}

void StepTimer::count(int step, uint64_t position, const std::optional<InstructionTime>& time) {
  device_.stamp(static_cast<int>(stamps_.size()));
  stamps_.push_back({step, position, time});
}

RankTimes StepTimer::times() const {
  RankTimes timed;
  for (size_t i = 0; i < times_.size(); ++i) {
    if (times_[i].seconds + times_[i].waiting_seconds == 0) continue;
    const std::span<const int> instructions = plan_.steps[i].instructions();
    for (const int instruction : instructions) {
      timed.push_back({instruction, times_[i] * (1 / static_cast<double>(instructions.size()))});
    }
  }
  return timed;
}

void StepTimer::clear() {
  times_.assign(plan_.steps.size(), {});
  executions_.assign(log_.instructions.empty() ? 0 : plan_.steps.size(), 0);
  events_.clear();
  is_cut_ = false;
}

void StepTimer::log(int step, double end, const InstructionTime& time) {
  const int instruction = plan_.steps[step].instruction;
  if (instruction == kNoInstruction || !log_.instructions[instruction]) return;
  is_cut_ = events_.size() == log_.most_events;
  if (!is_cut_) events_.push_back({step, executions_[step]++, end - time.seconds - time.waiting_seconds, time});
}

std::optional<StepTimer::Fault> StepTimer::collect(Deadline deadline) {
  std::optional<Fault> fault;
  if (const std::optional<FaultAt> at = device_.synchronize(deadline)) {
    const auto stamp = std::ranges::find_if(stamps_, [&](const Stamp& candidate) {
      return candidate.step != kNoStep && plan_.steps[candidate.step].instruction == at->instruction;
    });
    fault = {*at, stamp == stamps_.end() ? 0 : stamp->position};
  }
  double before = 0;
  for (size_t slot = 0; slot < stamps_.size(); ++slot) {
    const double now = device_.stamped_seconds(static_cast<int>(slot));
    if (const Stamp& stamp = stamps_[slot]; stamp.step != kNoStep) {
      InstructionTime time = stamp.time.value_or(InstructionTime{std::max(0.0, now - before)});
      // An exchange that ran beside other steps has no place among the events, apart from the wait for it.
      if (const std::optional<ExchangeTime> aside = device_.exchange_time(static_cast<int>(slot))) {
        times_[stamp.step].seconds += aside->seconds;
        time = {0, time.waiting_seconds + aside->waiting_seconds};
      }
      times_[stamp.step] += time;
      if (!executions_.empty()) log(stamp.step, now, time);
    }
    before = now;
  }
  stamps_.clear();
  return fault;
}

}  // namespace spmdrun
