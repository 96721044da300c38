#include "interpreter/runtime/execution.h"

#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <set>
#include <stdexcept>
#include <utility>

#include "support/diagnostic.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// In elements, over all ranks.
constexpr int64_t kLightWork = int64_t{1} << 16;
constexpr Backoff kIdleBackoff{.spin = std::chrono::microseconds(50), .max_sleep = std::chrono::microseconds(250)};
constexpr std::chrono::milliseconds kProgressInterval(50);

Plan plan_within_limits(const Job& job, const Backend& backend, const std::vector<bool>& probed) {
  const int ranks = job.graph.mesh.ranks();
  if (ranks > kMaxRunRanks) {
    refuse(ErrorCode::kTooBig, {}, fmt::format("a run has at most {} ranks, and this mesh has {}", kMaxRunRanks, ranks),
           "run it on a smaller mesh; `spmdrun check` and `spmdrun plan` accept this mesh");
  }
  std::optional<Plan> unprobed;
  if (!probed.empty() && !backend.is_deterministic()) unprobed = make_plan(job.graph, job.outputs, {});
  Plan plan = make_plan(job.graph, job.outputs, probed, unprobed ? &*unprobed : nullptr);
  for (int rank = 0; rank < ranks; ++rank) {
    if (plan.of(rank).arena_bytes != kSaturated) continue;
    throw Failure(on_rank(rank, {ErrorCode::kOutOfMemory,
                                 "the tensors need more memory than any machine has",
                                 {},
                                 "make the tensors smaller"}));
  }
  return plan;
}

int64_t reduced_bytes(const step::Post& post) {
  const Exchange& exchange = post.exchange;
  int64_t count = exchange.kind == Exchange::kReduce || exchange.kind == Exchange::kAllReduce ? exchange.count : 0;
  if (exchange.kind == Exchange::kReduceScatter) {
    for (const int64_t block : post.counts) count += block;
  }
  return count * byte_size(exchange.dtype);
}

std::vector<int> readers_of(const step::Post& post, const Mesh& mesh, int rank) {
  const Exchange& exchange = post.exchange;
  const int self = mesh.index_in_group(rank, exchange.axes);
  const int members = mesh.group_size(exchange.axes);
  std::vector<int> readers;
  if (post.source != nullptr) {
    if (!post.sends.empty()) readers = post.readers.at(rank);
  } else if (exchange.kind == Exchange::kSendReceive) {
    for (const Transfer& transfer : post.sends) readers.push_back(transfer.peer);
  } else if (exchange.kind == Exchange::kBroadcast) {
    for (int member = 0; member < members && self == exchange.root; ++member) readers.push_back(member);
  } else {
    readers = {exchange.kind == Exchange::kReduce ? exchange.root : (self + 1) % members};
  }
  std::erase(readers, self);
  for (int& reader : readers) reader = mesh.member(rank, exchange.axes, reader);
  return readers;
}

// One for each step of the rank's plan.
std::vector<LoggedStep> logged_steps(const RankPlan& plan, const Mesh& mesh, int rank) {
  std::vector<LoggedStep> steps;
  std::vector<uint64_t> in_flight(plan.exchange_slots);
  for (const Step& step : plan.steps) {
    if (const auto* post = boxed_step<step::Post>(step.action)) {
      const uint64_t exchange = in_flight.at(post->slot) = post->exchange.sequence;
      steps.push_back({LoggedStep::kPost, step.instruction, exchange, readers_of(*post, mesh, rank)});
    } else if (const auto* finish = std::get_if<step::Wait>(&step.action)) {
      steps.push_back({LoggedStep::kFinish, step.instruction, in_flight.at(finish->slot)});
    } else {
      steps.push_back({LoggedStep::kCompute, step.instruction});
    }
  }
  return steps;
}

[[noreturn]] void fail_for_memory() {
  fail(ErrorCode::kOutOfMemory, {}, "the host ran out of memory", "make the program smaller, or use fewer ranks");
}

}  // namespace

Execution::Execution(Job job, Backend& backend, const std::vector<bool>& probed)
    : job_(std::move(job)),
      backend_(backend),
      first_rank_(backend.only_rank().value_or(0)),
      plan_(plan_within_limits(job_, backend, probed)),
      context_{job_, backend},
      pool_(backend.workers()) {
  prepare_backend();
  const int end = backend.only_rank() ? first_rank_ + 1 : job_.graph.mesh.ranks();
  for (int rank = first_rank_; rank < end; ++rank) {
    ranks_.emplace_back(context_, plan_.of(rank), rank, backend.device(rank)).runner.prepare_kernels();
  }
}

// An exchange with another process cannot be cancelled, so memory that one may still write to is never given back.
Execution::~Execution() {
  bool is_settled = false;
  try {
    is_settled = backend_.poll_exchanges();
  } catch (const Failure&) {
    // Whatever ended the run has been thrown already.
  }
  if (is_settled) return;
  static auto* const abandoned = new std::deque<std::deque<Rank>>;
  abandoned->push_back(std::move(ranks_));
}

void Execution::prepare_backend() const {
  std::set<AxisSet> groups;
  int64_t largest_reduction = 0;
  for (const RankPlan& plan : plan_.classes) {
    for (const Step& step : plan.steps) {
      const auto* post = boxed_step<step::Post>(step.action);
      if (post == nullptr || job_.graph.mesh.group_size(post->exchange.axes) == 1) continue;
      groups.insert(post->exchange.axes);
      largest_reduction = std::max(largest_reduction, reduced_bytes(*post));
    }
  }
  backend_.prepare(std::vector<AxisSet>(groups.begin(), groups.end()), largest_reduction, job_.deadline);
}

void Execution::run_on_workers(bool is_light, const std::function<void(int, int)>& task) {
  if (is_light || pool_.size() == 1) return task(0, 1);
  pool_.run([&](int worker) { task(worker, pool_.size()); });
}

void Execution::for_each_rank(int64_t work, const std::function<void(int)>& task) {
  std::atomic<int> next = 0;
  run_on_workers(work < kLightWork, [&](int /*worker*/, int /*workers*/) {
    for (int rank = next++; rank < static_cast<int>(ranks_.size()) && !pool_.has_failed(); rank = next++) task(rank);
  });
}

void Execution::restart() {
  int64_t work = 0;
  for (const Rank& rank : ranks_) {
    for (const PlannedInput& input : rank.runner.plan().inputs) work += element_count(input.view.shape);
  }
  for_each_rank(work, [&](int rank) {
    if (Clock::now() > job_.deadline) {
      fail(ErrorCode::kTimeout, {}, fmt::format("time ran out before rank {} had its inputs", first_rank_ + rank),
           "allow more time with --timeout");
    }
    ranks_[rank].runner.restart(runs_ * plan_.length);
  });
  ++runs_;
}

void Execution::report_progress(const RankRunner& runner, Clock::time_point now) {
  if (!job_.progress || now < next_report_) return;
  next_report_ = now + kProgressInterval;
  const double length = static_cast<double>(plan_.length) * (job_.repeat + 1.0);
  done_ = std::clamp(static_cast<double>(runner.position()) / length, done_, 1.0);
  job_.progress(done_);
}

// A rank does not stop at a fault if its peers are in other processes, which would wait for it.
RankRunner::Outcome Execution::notify_process_group(const RankRunner& runner, RankRunner::Outcome outcome) {
  const auto& fault = runner.fault();
  if (job_.after_turn) {
    job_.after_turn(
        {runner.position(), runner.span_of(runner.step().instruction), fault ? &fault->diagnostics.front() : nullptr});
  }
  return context_.last_position.exchange(UINT64_MAX) == UINT64_MAX ? outcome : RankRunner::kAdvanced;
}

bool Execution::run_time_slice(Rank& rank, int worker) {
  Rank::State expected = Rank::kFree;
  if (rank.state != expected || !rank.state.compare_exchange_strong(expected, Rank::kTaken)) return false;
  RankRunner::Outcome outcome = rank.runner.advance();
  if (backend_.only_rank()) outcome = notify_process_group(rank.runner, outcome);
  const Clock::time_point now = Clock::now();
  if (now > job_.deadline) has_timed_out_ = true;
  if (worker == 0) report_progress(rank.runner, now);
  rank.state = outcome == RankRunner::kParked ? Rank::kParked : Rank::kFree;
  if (outcome == RankRunner::kParked && --unparked_ == 0) context_.event_count.notify_all();
  return outcome != RankRunner::kWaiting;
}

bool Execution::step_own_ranks(int worker, int workers) {
  bool has_advanced = false;
  for (int rank = worker; rank < static_cast<int>(ranks_.size()) && !is_ending(); rank += workers) {
    has_advanced |= run_time_slice(ranks_[rank], worker);
  }
  return has_advanced;
}

bool Execution::steal_ranks(int worker, int workers) {
  const int count = static_cast<int>(ranks_.size());
  bool has_advanced = false;
  // Steals from the end that their own workers reach last. With few ranks it stops after one, to look at its own again.
  for (int rank = count - 1; rank >= 0 && !is_ending() && !(has_advanced && count <= 2 * workers); --rank) {
    if (rank % workers != worker) has_advanced |= run_time_slice(ranks_[rank], worker);
  }
  return has_advanced;
}

void Execution::step_ranks(int worker, int workers) {
  SpinWait spin_wait;
  // A rank's data is in its own worker's cache, so it is left to that one unless it has others, or is slow to come.
  const bool all_have_several = static_cast<int>(ranks_.size()) > workers;
  bool is_stealing = false;
  while (!is_ending()) {
    bool has_advanced = step_own_ranks(worker, workers);
    if (!has_advanced && workers > 1 && (all_have_several || is_stealing || spin_wait.has_spun_a_while())) {
      has_advanced = is_stealing = steal_ranks(worker, workers);
    }
    if (has_advanced || (!spin_wait.spin() && !is_ending() && context_.event_count.wait(kIdleBackoff.max_sleep)))
      spin_wait.reset();
  }
}

void Execution::fail_with_timeout() const {
  const auto last = std::ranges::min_element(ranks_, {}, [](const Rank& rank) { return rank.runner.position(); });
  const Span span = last->runner.span_of(last->runner.step().instruction);
  fail(ErrorCode::kTimeout, span,
       fmt::format("time ran out with rank {} at {}", first_rank_ + (last - ranks_.begin()),
                   span.exists() ? "this step" : "its end"),
       "allow more time with --timeout, or make the program smaller");
}

void Execution::refuse_earliest_fault() {
  const FaultInRun* earliest = nullptr;
  for (Rank& rank : ranks_) {
    rank.runner.synchronize();
    const auto& fault = rank.runner.fault();
    if (fault && (earliest == nullptr || fault->position < earliest->position)) earliest = &*fault;
  }
  if (earliest != nullptr) throw FaultInRun(*earliest);
}

int Execution::run_to_probe() {
  int64_t work = 0;
  for (Rank& rank : ranks_) {
    rank.state = Rank::kFree;
    work += rank.runner.work_ahead(kLightWork - work);
  }
  unparked_ = static_cast<int>(ranks_.size());
  if (backend_.only_rank()) {
    // Another process cannot notify this one, and to yield would cost a whole time slice where the cores are busy.
    for (Clock::time_point advanced = Clock::now(); !is_ending();) {
      if (run_time_slice(ranks_[0], 0)) advanced = Clock::now();
      kIdleBackoff.pause(Clock::now() - advanced);
    }
  } else {
    run_on_workers(work < kLightWork, [this](int worker, int workers) { step_ranks(worker, workers); });
  }
  if (has_timed_out_) fail_with_timeout();
  refuse_earliest_fault();
  return ranks_[0].runner.step().instruction;
}

std::vector<Pieces> Execution::read_probe() {
  std::vector<Pieces> values(ranks_[0].runner.probe().values.size(), Pieces(ranks_.size()));
  int64_t work = 0;
  for (const Rank& rank : ranks_) {
    for (const auto& view : rank.runner.probe().values) work += view ? element_count(view->shape) : 0;
  }
  for_each_rank(work / 4, [&](int rank) {
    RankRunner& runner = ranks_[rank].runner;
    for (size_t i = 0; i < values.size(); ++i) {
      if (const auto& view = runner.probe().values[i]) values[i][rank] = runner.read(*view);
    }
    runner.leave_probe();
  });
  return values;
}

std::vector<Pieces> Execution::next(int instruction) try {
  if (run_to_probe() != instruction) throw std::logic_error("a replay is not where its caller expects");
  return read_probe();
} catch (const std::bad_alloc&) {
  fail_for_memory();
}

RunResult Execution::run() {
  RunResult result;
  for (int64_t run = 0; run <= job_.repeat; ++run) {
    restart();
    if (job_.before_run) job_.before_run();
    const Clock::time_point start = Clock::now();
    run_to_probe();
    if (run > 0 || job_.repeat == 0) result.run_seconds.push_back(Seconds(Clock::now() - start).count());
  }
  result.outputs = read_probe();
  result.outcomes = ranks_[0].runner.outcomes();
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    const RankPlan& plan = ranks_[rank].runner.plan();
    const StepTimer& timer = ranks_[rank].runner.timer();
    result.peak_bytes.push_back(plan.arena_bytes);
    result.times.push_back(timer.times());
    add_ragged_bytes(result.ragged_bytes, ranks_[rank].runner.ragged_bytes());
    if (job_.log.instructions.empty()) continue;
    result.logs.push_back({logged_steps(plan, job_.graph.mesh, first_rank_ + rank), timer.events(), timer.is_cut()});
  }
  return result;
}

RunResult run_job(const Job& job, Backend& backend) try {
  return Execution(job, backend, {}).run();
} catch (const std::bad_alloc&) {
  fail_for_memory();
}

std::unique_ptr<Replay> replay_job(const Job& job, Backend& backend, const std::vector<bool>& probed) try {
  auto execution = std::make_unique<Execution>(job, backend, probed);
  execution->restart();
  return execution;
} catch (const std::bad_alloc&) {
  fail_for_memory();
}

}  // namespace spmdrun
