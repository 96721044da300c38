#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/runtime/rank_runner.h"
#include "interpreter/runtime/run.h"
#include "support/thread_pool.h"

namespace spmdrun {

// A job's ranks, with their memory, and the workers that step them from one probe to the next.
class Execution : public Replay {
 public:
  Execution(Job job, Backend& backend, const std::vector<bool>& probed);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution() override;

  // Puts the inputs in place, and every rank at its first step.
  void restart();
  // Returns the probed instruction, or kNoInstruction at the end, where the probe is of the outputs.
  int run_to_probe();
  // Also moves the ranks past the probe.
  std::vector<Pieces> read_probe();
  std::vector<Pieces> next(int instruction) override;

  // The whole job, with its repeats.
  RunResult run();

 private:
  using Clock = std::chrono::steady_clock;

  struct alignas(64) Rank {
    enum State : uint8_t { kFree, kTaken, kParked };

    Rank(RunContext& context, const RankPlan& plan, int rank, Device& device) : runner(context, plan, rank, device) {}

    std::atomic<State> state = kFree;
    RankRunner runner;
  };

  void prepare_backend() const;
  // Threads cost more than light work, which stays on this one.
  void run_on_workers(bool is_light, const std::function<void(int worker, int workers)>& task);
  void for_each_rank(int64_t work, const std::function<void(int rank)>& task);

  void step_ranks(int worker, int workers);
  // These three return whether any rank advanced.
  bool step_own_ranks(int worker, int workers);
  bool steal_ranks(int worker, int workers);
  bool run_time_slice(Rank& rank, int worker);
  RankRunner::Outcome notify_process_group(const RankRunner& runner, RankRunner::Outcome outcome);
  bool is_ending() const { return unparked_ == 0 || has_timed_out_ || pool_.has_failed(); }
  void report_progress(const RankRunner& runner, Clock::time_point now);
  [[noreturn]] void fail_with_timeout() const;
  void refuse_earliest_fault();

  const Job job_;
  Backend& backend_;
  int first_rank_;  // of those in `ranks_`
  Plan plan_;
  RunContext context_;
  std::deque<Rank> ranks_;
  uint64_t runs_ = 0;
  std::atomic<int> unparked_ = 0;
  std::atomic<bool> has_timed_out_ = false;
  Clock::time_point next_report_;
  double done_ = 0;
  ThreadPool pool_;  // last, so that its threads end first
};

}  // namespace spmdrun
