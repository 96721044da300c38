#include "interpreter/runtime/rank_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "ops/ir/element.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// In elements. A time slice ends now and then, so that deadlines are seen and other ranks get theirs.
constexpr int64_t kWorkPerTimeSlice = int64_t{1} << 20;
constexpr int64_t kWorkPerStep = 256;

int64_t work_of(const Step& step) { return std::min(step.work, kWorkPerTimeSlice) + kWorkPerStep; }

bool launches_on_device(const Action& action) {
  return boxed_step<step::Launch>(action) != nullptr || boxed_step<step::TupleLaunch>(action) != nullptr ||
         boxed_step<step::DynamicSlice>(action) != nullptr || boxed_step<step::Post>(action) != nullptr;
}

// The part of a slice's copy that writes entries [begin, end) along its dimension. With no `from`, it writes zeros.
ElementwiseKernel slice_part(const step::DynamicSlice& slice, int64_t begin, int64_t end, const std::byte* from,
                             std::byte* out) {
  ElementwiseKernel kernel = slice.copy;
  kernel.shape[slice.dim] = end - begin;
  kernel.out = out + begin * kernel.out_strides[slice.dim] * byte_size(kernel.out_dtype);
  if (from == nullptr) kernel.operands[0] = {};
  kernel.operands[0].data = from;
  merge_dimensions(kernel);
  return kernel;
}

std::string expression_text(ElementwiseOp formula, std::span<const Scalar> operands) {
  if (operands.size() == 1) return fmt::format("{}({})", name_of(formula), operands[0].to_string());
  return fmt::format("{} {} {}", operands[0].to_string(), name_of(formula), operands[1].to_string());
}

// Some operations make indices of arguments that the program does not think of as indices.
std::string help_for_index(const Graph& graph, int instruction, const KernelFault& fault) {
  const Scope* call =
      instruction == kNoInstruction ? nullptr : graph.enclosing(graph.instructions[instruction], Scope::kOperation);
  const std::string operation = call == nullptr ? "" : call->name;
  if (operation == "repeat_interleave") return "the repeats must add up to output_size, and none may be negative";
  if (operation == "bincount") return "n must be above every entry of x, and no entry may be negative";
  std::string help = fmt::format("indices must be at least 0 and less than {}", fault.limit);
  if (operation == "cross_entropy")
    help += fmt::format("; to leave out the rows with this label, give cross_entropy ignore_index={}", fault.index);
  return help;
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
      exchanges_(plan.exchange_slots),
      timer_(device, plan, context.job.log) {
  if (plan.arena_bytes > 0)
    arena_ = with_error_context(kNoInstruction, [&] { return device.allocate(plan.arena_bytes); });
}

void RankRunner::prepare_kernels() {
  const Graph& graph = context_.job.graph;
  for (const Step& step : plan_.steps) {
    const auto* launch = boxed_step<step::TupleLaunch>(step.action);
    const auto* fused = launch != nullptr ? std::get_if<FusedKernel>(&launch->kernel) : nullptr;
    if (fused == nullptr) continue;
    const int64_t executions =
        saturating_multiply(graph.executions(graph.instructions[step.instruction]), 1 + context_.job.repeat);
    with_error_context(step.instruction, [&] { device_.prepare(*fused, executions); });
  }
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
  ragged_bytes_.clear();
  if (rank_ == 0 && std::ranges::any_of(job.graph.regions, &Region::has_unknown_outcomes))
    outcomes_.assign(job.graph.regions.size(), {});
  kept_inputs_.resize(plan_.inputs.size());
  for (size_t i = 0; i < plan_.inputs.size(); ++i) {
    const PlannedInput& input = plan_.inputs[i];
    const auto bytes = static_cast<size_t>(element_count(input.view.shape) * byte_size(input.view.dtype));
    if (bytes == 0) continue;
    with_error_context(input.instruction, [&] {
      HostTensor& piece = kept_inputs_[i];
      if (piece.bytes.empty()) piece = job.input_piece(input.index, rank_);
      if (piece.bytes.size() != bytes)
        throw std::logic_error("an input's local tensor is not the size that its type says");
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
  fault_.emplace(on_rank(rank_, {code, message, span_of(instruction), std::move(help)}), position);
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
                 help_for_index(context_.job.graph, found->at.instruction, fault));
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

std::byte* RankRunner::address(const Place& place) const {
  return place.buffer == kNoBuffer ? nullptr : arena_ + plan_.offset_of(place);
}

const Scalar& RankRunner::value(const Number& number) const {
  return number.literal != nullptr ? number.literal->at(rank_) : numbers_[number.slot];
}

bool RankRunner::execute(const step::Launch& launch) {
  Kernel kernel = launch.kernel;
  const auto bind = [&]<class Chosen>(Chosen& chosen) {
    if constexpr (requires { chosen.out; }) {
      chosen.out = static_cast<decltype(chosen.out)>(static_cast<void*>(address(launch.out)));
    }
    if constexpr (requires { chosen.in; }) chosen.in = address(launch.in[0]);
    if constexpr (std::is_same_v<Chosen, ElementwiseKernel>) {
      for (size_t i = 0; i < launch.in.size(); ++i) {
        chosen.operands[i].data = address(launch.in[i]);
        if (!launch.numbers[i].exists()) continue;
        chosen.operands[i].real = value(launch.numbers[i]).as_real();
        chosen.operands[i].integer = value(launch.numbers[i]).as_integer();
      }
    } else if constexpr (std::is_same_v<Chosen, MatmulKernel>) {
      chosen.a.data = address(launch.in[0]);
      chosen.b.data = address(launch.in[1]);
    } else if constexpr (std::is_base_of_v<IndexKernel, Chosen>) {
      chosen.indices = reinterpret_cast<const int64_t*>(address(launch.in[1]));
      chosen.first = launch.indexing->first.at(rank_);
      chosen.limit = launch.indexing->limit.at(rank_);
    }
  };
  std::visit(bind, kernel);
  device_.launch(kernel, step().instruction);
  record_time();
  if (context_.checks_faults_eagerly && can_fault(kernel)) {
    collect_from_device();
    timer_.resume();
  }
  return true;
}

bool RankRunner::execute(const step::TupleLaunch& launch) {
  Kernel kernel = launch.kernel;
  const auto bind = [&]<class Chosen>(Chosen& chosen) {
    if constexpr (std::is_base_of_v<KernelArguments, Chosen>) {
      for (size_t i = 0; i < launch.in.size(); ++i) chosen.inputs[i] = address(launch.in[i]);
      for (size_t i = 0; i < launch.out.size(); ++i) chosen.outputs[i] = address(launch.out[i]);
    }
    if constexpr (std::is_same_v<Chosen, FusedKernel>) {
      for (size_t i = 0; i < launch.numbers.size(); ++i) {
        chosen.numbers[i] = {value(launch.numbers[i]).as_real(), value(launch.numbers[i]).as_integer()};
      }
    }
  };
  std::visit(bind, kernel);
  device_.launch(kernel, step().instruction);
  record_time();
  return true;
}

bool RankRunner::execute(const step::DynamicSlice& slice) {
  const ElementwiseKernel& copy = slice.copy;
  const int64_t length = copy.shape[slice.dim];
  const int64_t wanted = value(slice.start).as_integer();
  if (slice.must_fit && (wanted < 0 || wanted > slice.available - length)) {
    const std::string what =
        length == 1 ? fmt::format("index {} is", wanted) : fmt::format("{} entries from index {} are", length, wanted);
    record_fault(position(), step().instruction, ErrorCode::kIndexOutOfRange,
                 fmt::format("{} out of range for a dimension of size {}", what, slice.available),
                 "check how the start depends on the loop's index or the rank");
  }
  if (std::find(copy.shape, copy.shape + copy.ndim, 0) != copy.shape + copy.ndim) return true;

  const int64_t start = std::clamp(wanted, -length, slice.available);
  const int64_t begin = std::max<int64_t>(0, -start);
  const int64_t end = std::clamp(slice.available - start, begin, length);
  const auto write = [&](int64_t first, int64_t last, const std::byte* from) {
    if (first == last) return;
    device_.launch(slice_part(slice, first, last, from, address(slice.out)), step().instruction);
  };
  const int64_t stride = copy.operands[0].strides[slice.dim] * byte_size(copy.out_dtype);
  write(0, begin, nullptr);
  if (begin < end) write(begin, end, address(slice.in) + (start + begin) * stride);
  write(end, length, nullptr);
  record_time();
  return true;
}

bool RankRunner::execute(const step::Calculate& calculation) {
  std::array<Scalar, 3> values;
  const std::span<Scalar> operands(values.data(), operand_count(calculation.formula));
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = value(calculation.operands[i]);
  const std::optional<Scalar> result = calculate(calculation.formula, operands);
  numbers_[calculation.slot] = result.value_or(Scalar());
  if (result) return true;
  const bool by_zero = operands.size() == 2 && operands[1].as_real() == 0;
  record_fault(position(), step().instruction, ErrorCode::kBadArithmetic,
               fmt::format("{} {}", expression_text(calculation.formula, operands),
                           by_zero ? "divides by zero" : "is too large for a 64-bit integer"),
               by_zero ? "check how the divisor depends on the loop's index, which counts from 0"
                       : "write one of the numbers as a fraction, such as 2.0, to compute in floating point");
  return true;
}

bool RankRunner::execute(const step::Post& post) {
  device_.flush();
  PostedExchange& posted = exchanges_[post.slot];
  Exchange& exchange = posted.exchange = post.exchange;
  exchange.sequence += position_offset_;
  exchange.step = span_of(step().instruction);
  exchange.send = address(post.send);
  exchange.receive = address(post.receive);
  exchange.counts = post.counts;
  posted.is_pending = exchange.kind != Exchange::kSendReceive || resolve_transfers(post, posted);
  if (posted.is_pending) context_.transport.post(rank_, exchange);
  context_.event_count.notify_all();
  record_time();
  return true;
}

bool RankRunner::execute(const step::Wait& wait) {
  // A poll that takes longer than this has moved some of the data.
  constexpr std::chrono::microseconds kIdlePoll(5);
  device_.flush();
  const Clock::time_point before = Clock::now();
  if (waiting_since_) polling_.waiting_seconds += Seconds(before - *waiting_since_).count();
  PostedExchange& posted = exchanges_[wait.slot];
  if (!posted.is_pending || context_.transport.poll(rank_, posted.exchange)) {
    context_.event_count.notify_all();
    if (waiting_since_) {
      polling_.seconds += Seconds(Clock::now() - before).count();
      timer_.count(next_, position(), std::exchange(polling_, {}));
    } else {
      record_time();
    }
    waiting_since_.reset();
    return true;
  }
  const Clock::time_point after = Clock::now();
  const bool has_moved = after - before > kIdlePoll;
  if (has_moved) polling_.seconds += Seconds(after - before).count();
  waiting_since_ = has_moved ? after : before;
  return false;
}

bool RankRunner::execute(const step::Probe& /*probe*/) {
  device_.flush();
  return false;
}

bool RankRunner::execute(const step::Read& read) {
  std::byte truth{};
  device_.download(&truth, address(read.in), 1, context_.job.deadline);
  numbers_[read.slot] = Scalar::truth(truth != std::byte{0});
  record_time();
  return true;
}

bool RankRunner::execute(const step::BranchBegin& begin) {
  const bool is_taken = value(begin.condition).as_real() != 0;
  if (!outcomes_.empty()) outcomes_[begin.region].push_back(is_taken);
  if (!is_taken) next_ = begin.otherwise - 1;
  return true;
}

bool RankRunner::execute(const step::BranchExit& exit) {
  next_ = exit.exit - 1;
  return true;
}

bool RankRunner::execute(const step::Assert& assertion) {
  if (value(assertion.condition).as_real() != 0) return true;
  const auto& failed = std::get<op::Assert>(context_.job.graph.instructions[step().instruction].op);
  record_fault(position(), step().instruction, failed.code, failed.message, failed.help);
  return true;
}

bool RankRunner::execute(const step::LoopBegin& begin) {
  device_.flush();
  numbers_[begin.index] = Scalar::integer(begin.first);
  return true;
}

bool RankRunner::execute(const step::LoopExit& exit) {
  device_.mark_iteration();
  if (numbers_[exit.index].as_integer() == exit.last) next_ = exit.exit - 1;
  return true;
}

bool RankRunner::execute(const step::LoopBackEdge& edge) {
  numbers_[edge.index] = Scalar::integer(numbers_[edge.index].as_integer() + 1);
  position_offset_ += edge.length;
  next_ = edge.body - 1;
  return true;
}

}  // namespace spmdrun
