#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/runtime/run.h"
#include "interpreter/runtime/step_timer.h"
#include "support/diagnostic.h"
#include "support/thread_pool.h"

namespace spmdrun {

// What the ranks of a run have in common.
struct RunContext {
  const Job& job;
  Backend& backend;
  Transport& transport = backend.transport();
  // Where asking a device for its fault costs nothing, the very iteration of a fault is found.
  bool checks_faults_eagerly = backend.uses_host_memory();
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

  // Lets the device compile the plan's fused kernels.
  void prepare_kernels();
  // Puts the inputs in place, and goes back to the first step.
  void restart(uint64_t position);

  enum Outcome {
    kWaiting,   // for a peer, and did nothing
    kAdvanced,  // but has more to do
    kParked,    // at a probe, or past a fault
  };
  // Executes steps until it must wait, parks, or has used up its time slice.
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
  uint64_t position() const { return step().position + position_offset_; }
  const StepTimer& timer() const { return timer_; }
  // All ranks take the same branches, so only rank 0 has these.
  const BranchOutcomes& outcomes() const { return outcomes_; }
  const RaggedBytes& ragged_bytes() const { return ragged_bytes_; }

  const std::optional<FaultInRun>& fault() const { return fault_; }
  Span span_of(int instruction) const;

 private:
  using Clock = std::chrono::steady_clock;

  // An exchange, from the step that posts it to the step that waits for it.
  struct PostedExchange {
    Exchange exchange;
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    bool is_pending = false;  // at the transport
  };

  std::byte* address(const Place& place) const;
  const Scalar& value(const Number& number) const;
  void record_fault(uint64_t position, int instruction, ErrorCode code, const std::string& message, std::string help);
  void record_time() { timer_.count(next_, position()); }
  void collect_from_device();
  Outcome execute_steps();
  bool execute_step();
  // False if the counts do not fit, and this process is about to stop.
  bool read_ragged_transfers(const step::Post& post, PostedExchange& posted);
  bool resolve_transfers(const step::Post& post, PostedExchange& posted);
  // Runs `work`, and adds the rank and the instruction (by default the current one) to any Failure.
  template <class Work>
  auto with_error_context(int instruction, const Work& work);

  // Each returns false if the rank cannot get past the step yet.
  template <class Large>
  bool execute(const std::unique_ptr<Large>& large) {
    return execute(*large);
  }
  bool execute(const step::Nop& /*nop*/) { return true; }
  bool execute(const step::Launch& launch);
  bool execute(const step::TupleLaunch& launch);
  bool execute(const step::DynamicSlice& slice);
  bool execute(const step::Calculate& calculation);
  bool execute(const step::Post& post);
  bool execute(const step::Wait& wait);
  bool execute(const step::LoopBegin& begin);
  bool execute(const step::LoopExit& exit);
  bool execute(const step::LoopBackEdge& edge);
  bool execute(const step::Read& read);
  bool execute(const step::BranchBegin& begin);
  bool execute(const step::BranchExit& exit);
  bool execute(const step::Assert& assertion);
  bool execute(const step::Probe& probe);

  RunContext& context_;
  const RankPlan& plan_;
  int rank_;
  Device& device_;
  std::byte* arena_ = nullptr;
  std::vector<HostTensor> kept_inputs_;  // only if the run is repeated
  std::vector<Scalar> numbers_;
  BranchOutcomes outcomes_;
  std::vector<PostedExchange> exchanges_;
  RaggedBytes ragged_bytes_;
  int next_ = 0;
  uint64_t position_offset_ = 0;  // the positions that loops and earlier runs have added
  StepTimer timer_;
  std::optional<Clock::time_point> waiting_since_;
  InstructionTime polling_;  // by the host's clock, of the exchange that the rank is waiting for
  std::optional<FaultInRun> fault_;
};

}  // namespace spmdrun
