#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/runtime/posted_exchange.h"
#include "interpreter/runtime/run.h"
#include "interpreter/runtime/step_timer.h"
#include "support/diagnostic.h"
#include "support/thread_pool.h"

namespace spmdrun {

// What the ranks of a run have in common.
struct RunContext {
  const Job& job;
  Transport& transport;
  // Where asking a device for its fault costs nothing, the very iteration of a fault is found.
  bool asks_for_faults_at_once = false;
  // Of the earliest fault so far. Ranks go on up to it, so that the one reported does not depend on who was fastest.
  std::atomic<uint64_t> last_position = UINT64_MAX;
  EventCount event_count;
};

// One rank: its memory, its numbers and its place in its plan. One thread at a time calls it. A Failure that comes out
// of it names the step and the rank.
class RankRunner {
 public:
  RankRunner(RunContext& context, const RankPlan& plan, int rank, Device& device);
  RankRunner(const RankRunner&) = delete;
  RankRunner& operator=(const RankRunner&) = delete;
  ~RankRunner();

  const RankPlan& plan() const { return plan_; }

  // Puts the inputs in place, and goes back to the first step.
  void restart(uint64_t position);

  enum Outcome {
    kWaiting,   // for a peer, and did nothing
    kAdvanced,  // but has more to do
    kParked,    // at a probe, or past a fault
  };
  // Takes steps until it must wait, parks, or has had its turn.
  Outcome advance();
  // Roughly what advance() does before it next parks, counted up to `most`.
  int64_t work_ahead(int64_t most) const;
  // Waits for the device, and takes its times and its fault.
  void synchronize();

  // The probe at which the rank is parked.
  const step::Probe& probe() const { return std::get<step::Probe>(step().action); }
  HostTensor read(const HostView& view);
  void leave_probe() { ++next_; }

  const Step& step() const { return plan_.steps[next_]; }
  uint64_t position() const { return step().position + looped_; }
  const StepTimer& timer() const { return timer_; }

  struct Fault {
    uint64_t position = 0;
    Diagnostic diagnostic;
  };
  const std::optional<Fault>& fault() const { return fault_; }
  Span span_of(int instruction) const;

 private:
  using Clock = std::chrono::steady_clock;

  std::byte* address(const Place& place) const;
  const Scalar& value(const Number& number) const;
  void record(uint64_t position, int instruction, ErrorCode code, const std::string& message, std::string help);
  void note_time() { timer_.count(next_, position()); }
  void collect_from_device();
  Outcome take_steps();
  bool take_present_step();
  // Runs `work`, and adds the rank and the instruction (by default the present one) to what lets it down.
  template <class Work>
  auto naming_the_rank(int instruction, const Work& work);

  // Each returns false if the rank cannot get past the step yet.
  template <class Large>
  bool take(const std::unique_ptr<Large>& large) {
    return take(*large);
  }
  bool take(const step::Nop& /*nothing*/) { return true; }
  bool take(const step::Launch& launch);
  bool take(const step::DynamicSlice& window);
  bool take(const step::Calculate& calculation);
  bool take(const step::Post& post);
  bool take(const step::Wait& finish);
  bool take(const step::LoopBegin& enter);
  bool take(const step::LoopExit& leave);
  bool take(const step::LoopBackEdge& again);
  bool take(const step::Probe& probe);

  RunContext& context_;
  const RankPlan& plan_;
  int rank_;
  Device& device_;
  std::byte* arena_ = nullptr;
  std::vector<HostTensor> kept_inputs_;  // only if the run is repeated
  std::vector<Scalar> numbers_;
  std::array<PostedExchange, kMaxInFlight> exchanges_;
  int next_ = 0;
  uint64_t looped_ = 0;  // the positions that loops and earlier runs have added
  StepTimer timer_;
  std::optional<Clock::time_point> waiting_since_;
  InstructionTime polling_;  // by the host's clock, of the exchange that the rank is waiting for
  std::optional<Fault> fault_;
};

}  // namespace spmdrun
