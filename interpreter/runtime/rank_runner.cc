// A rank's memory and time slices. Its steps are in rank_steps.cc.
#include "interpreter/runtime/rank_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <stdexcept>
#include <utility>

#include "ops/ir/element.h"

namespace spmdrun {
namespace {

// In elements. A time slice ends now and then, so that deadlines are seen and other ranks get theirs.
constexpr int64_t kWorkPerTimeSlice = int64_t{1} << 20;
constexpr int64_t kWorkPerStep = 256;

int64_t work_of(const Step& step) { return std::min(step.work, kWorkPerTimeSlice) + kWorkPerStep; }

// Those are the large steps, which are held by pointer.
bool launches_on_device(const Action& action) {
  return std::visit(
      [](const auto& chosen) {
        return requires { chosen.get(); };
      },
      action);
}

}  // namespace

template <class Work>
auto RankRunner::with_error_context(int instruction, const Work& work) {
  const auto span = [&] { return span_of(instruction == kNoInstruction ? step().instruction : instruction); };
  try {
    return work();
  } catch (const PeerFailure&) {
    throw;
  } catch (QueuedFailure& failure) {
    Diagnostic& diagnostic = failure.diagnostics.front();
    diagnostic = on_rank(failure.rank, std::move(diagnostic));
    if (failure.instruction) diagnostic.span = span_of(*failure.instruction);
    throw;
  } catch (Failure& failure) {
    Diagnostic& diagnostic = failure.diagnostics.front();
    diagnostic = on_rank(rank_, std::move(diagnostic));
    if (!diagnostic.span.exists()) diagnostic.span = span();
    throw;
  } catch (const std::bad_alloc&) {
    throw Failure(on_rank(rank_, {ErrorCode::kOutOfMemory, "the host ran out of memory", span(),
                                  "make the tensors smaller, or use fewer ranks"}));
  }
}

RankRunner::RankRunner(RunContext& context, const RankPlan& plan, int rank, Device& device)
    : context_(context),
      plan_(plan),
      rank_(rank),
      device_(device),
      numbers_(plan.number_slots),
      timer_(device, plan, context.job.log) {
  if (plan.arena_bytes > 0)
    arena_ = with_error_context(kNoInstruction, [&] { return device.allocate(plan.arena_bytes); });
}

RankRunner::~RankRunner() {
  if (arena_ != nullptr) device_.release(arena_);
}

Span RankRunner::span_of(int instruction) const {
  const Graph& graph = context_.job.graph;
  return instruction == kNoInstruction ? Span() : graph.location(graph.instructions[instruction]).span;
}

void RankRunner::restart(uint64_t position) {
  const Job& job = context_.job;
  position_offset_ = position;
  next_ = 0;
  timer_.clear();
  kept_inputs_.resize(plan_.inputs.size());
  for (size_t i = 0; i < plan_.inputs.size(); ++i) {
    const PlannedInput& input = plan_.inputs[i];
    const auto bytes = static_cast<size_t>(element_count(input.view.shape) * byte_size(input.view.dtype));
    if (bytes == 0) continue;
    with_error_context(input.instruction, [&] {
      HostTensor& piece = kept_inputs_[i];
      if (piece.bytes.empty()) piece = job.input_piece(input.index, rank_);
      if (piece.bytes.size() != bytes) throw std::logic_error("an input's piece is not the size that its type says");
      device_.upload(address(input.view.place), piece.bytes.data(), bytes, job.deadline);
      if (job.repeat == 0) piece = {};
    });
  }
}

bool RankRunner::execute_step() {
  const Job& job = context_.job;
  const Step& current = step();
  const bool in_range = job.open_range && current.instruction != kNoInstruction && launches_on_device(current.action);
  if (in_range) job.open_range(rank_, current.instruction);
  const bool is_done = std::visit([this](const auto& action) { return execute(action); }, current.action);
  if (in_range) job.close_range();
  return is_done;
}

RankRunner::Outcome RankRunner::execute_steps() {
  if (!waiting_since_) timer_.resume();  // on a GPU, a stamp for every poll would keep the queue from ever emptying
  for (int64_t work = 0; work < kWorkPerTimeSlice; ++next_) {
    if (position() > context_.last_position.load(std::memory_order_relaxed)) return kParked;
    if (timer_.is_full()) {
      collect_from_device();
      timer_.resume();
    }
    const Step& current = step();
    if (!execute_step()) {
      if (std::holds_alternative<step::Probe>(current.action)) return kParked;
      return work == 0 ? kWaiting : kAdvanced;
    }
    work += work_of(current);
  }
  return kAdvanced;
}

RankRunner::Outcome RankRunner::advance() {
  return with_error_context(kNoInstruction, [&] {
    if (timer_.is_full()) collect_from_device();
    const Outcome outcome = execute_steps();
    // MPI moves data only during its calls, and a peer may need an exchange that this rank waits for much later.
    if (outcome == kAdvanced && context_.backend.uses_host_memory()) context_.backend.poll_exchanges();
    return outcome;
  });
}

int64_t RankRunner::work_ahead(int64_t most) const {
  int64_t work = 0;
  for (int at = next_; work < most && !std::holds_alternative<step::Probe>(plan_.steps[at].action);) {
    work += work_of(plan_.steps[at]);
    const auto* edge = std::get_if<step::LoopBackEdge>(&plan_.steps[at].action);
    at = edge != nullptr ? edge->body : at + 1;
  }
  return work;
}

void RankRunner::record_fault(uint64_t position, int instruction, ErrorCode code, const std::string& message,
                              std::string help) {
  if (fault_ && fault_->position <= position) return;
  fault_ = Fault{position, on_rank(rank_, {code, message, span_of(instruction), std::move(help)})};
  uint64_t last = context_.last_position;
  while (position < last && !context_.last_position.compare_exchange_weak(last, position)) {
  }
  context_.event_count.notify_all();
}

void RankRunner::collect_from_device() {
  const std::optional<StepTimer::Fault> found = timer_.collect(context_.job.deadline);
  if (!found) return;
  const KernelFault& fault = found->at.fault;
  if (fault.kind == KernelFault::kDivisionByZero) {
    record_fault(found->position, found->at.instruction, ErrorCode::kBadArithmetic, "an integer is divided by zero",
                 "keep zeros out of the divisor, for example with where(d == 0, 1, d)");
  } else {
    record_fault(found->position, found->at.instruction, ErrorCode::kIndexOutOfRange,
                 fmt::format("index {} is out of range for a dimension of size {}", fault.index, fault.limit),
                 fmt::format("indices must be at least 0 and less than {}", fault.limit));
  }
}

void RankRunner::synchronize() {
  with_error_context(kNoInstruction, [&] { collect_from_device(); });
}

HostTensor RankRunner::read(const HostView& view) {
  return with_error_context(kNoInstruction, [&] {
    HostTensor tensor = HostTensor::zeros(view.dtype, view.shape);
    if (!view.number.exists()) {
      if (tensor.bytes.empty()) return tensor;
      device_.download(tensor.bytes.data(), address(view.place), tensor.bytes.size(), context_.job.deadline);
    } else if (const Scalar& number = value(view.number); number.is_real()) {
      store_element(view.dtype, tensor.bytes.data(), 0, number.as_real());
    } else {
      store_element(view.dtype, tensor.bytes.data(), 0, number.as_integer());
    }
    return tensor;
  });
}

}  // namespace spmdrun
