// What a rank does for each kind of step.
#include <fmt/core.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "interpreter/compiler/tensor.h"
#include "interpreter/runtime/rank_runner.h"
#include "ops/ir/arithmetic.h"

namespace spmdrun {
namespace {

using Addresses = std::array<const std::byte*, 3>;

template <class Chosen>
void point_at(Chosen& kernel, const Addresses& in, void* out) {
  kernel.out = static_cast<decltype(kernel.out)>(out);
  if constexpr (std::is_same_v<Chosen, ElementwiseKernel>) {
    for (size_t i = 0; i < in.size(); ++i) kernel.operands[i].data = in[i];
  } else if constexpr (std::is_same_v<Chosen, MatmulKernel>) {
    kernel.a.data = in[0];
    kernel.b.data = in[1];
  } else if constexpr (!std::is_same_v<Chosen, IotaKernel>) {
    kernel.in = in[0];
  }
  if constexpr (std::is_base_of_v<IndexKernel, Chosen>) kernel.indices = reinterpret_cast<const int64_t*>(in[1]);
}

bool may_fault(const step::Launch& launch) {
  const auto* map = std::get_if<ElementwiseKernel>(&launch.kernel);
  return launch.indexing != nullptr ||
         (map != nullptr && map->arithmetic == DType::kI64 && divides_by_zero(map->formula, int64_t{0}));
}

// The part of a window's copy that writes entries [begin, end) along its dimension. With no `from`, it writes zeros.
ElementwiseKernel window_part(const step::DynamicSlice& window, int64_t begin, int64_t end, const std::byte* from,
                              std::byte* out) {
  ElementwiseKernel kernel = window.copy;
  kernel.shape[window.dim] = end - begin;
  kernel.out = out + begin * kernel.out_strides[window.dim] * byte_size(kernel.out_dtype);
  if (from == nullptr) kernel.operands[0] = {};
  kernel.operands[0].data = from;
  merge_dimensions(kernel);
  return kernel;
}

std::string written_out(ElementwiseOp formula, std::span<const Scalar> operands) {
  if (operands.size() == 1) return fmt::format("{}({})", name_of(formula), operands[0].to_string());
  return fmt::format("{} {} {}", operands[0].to_string(), name_of(formula), operands[1].to_string());
}

}  // namespace

std::byte* RankRunner::address(const Place& place) const {
  return place.buffer == kNoBuffer ? nullptr : arena_ + plan_.buffer_offsets[place.buffer] + place.offset;
}

const Scalar& RankRunner::value(const Number& number) const {
  return number.literal != nullptr ? number.literal->at(rank_) : numbers_[number.slot];
}

bool RankRunner::take(const step::Launch& launch) {
  Kernel kernel = launch.kernel;
  const Addresses in = {address(launch.in[0]), address(launch.in[1]), address(launch.in[2])};
  const auto complete = [&]<class Chosen>(Chosen& chosen) {
    point_at(chosen, in, address(launch.out));
    if constexpr (std::is_same_v<Chosen, ElementwiseKernel>) {
      for (size_t i = 0; i < launch.numbers.size(); ++i) {
        if (!launch.numbers[i].exists()) continue;
        chosen.operands[i].real = value(launch.numbers[i]).as_real();
        chosen.operands[i].integer = value(launch.numbers[i]).as_integer();
      }
    } else if constexpr (std::is_base_of_v<IndexKernel, Chosen>) {
      chosen.first = launch.indexing->first.at(rank_);
      chosen.limit = launch.indexing->limit.at(rank_);
    }
  };
  std::visit(complete, kernel);
  device_.launch(kernel, step().instruction);
  note_time();
  if (context_.asks_for_faults_at_once && may_fault(launch)) {
    collect_from_device();
    timer_.resume();
  }
  return true;
}

bool RankRunner::take(const step::DynamicSlice& window) {
  const ElementwiseKernel& copy = window.copy;
  const int64_t length = copy.shape[window.dim];
  const int64_t wanted = value(window.start).as_integer();
  if (window.must_fit && (wanted < 0 || wanted > window.available - length)) {
    const std::string what =
        length == 1 ? fmt::format("index {} is", wanted) : fmt::format("{} entries from index {} are", length, wanted);
    record(position(), step().instruction, ErrorCode::kIndexOutOfRange,
           fmt::format("{} out of range for a dimension of size {}", what, window.available),
           "check how the start depends on the loop's index or the rank");
  }
  if (std::find(copy.shape, copy.shape + copy.ndim, 0) != copy.shape + copy.ndim) return true;

  const int64_t start = std::clamp(wanted, -length, window.available);
  const int64_t begin = std::max<int64_t>(0, -start);
  const int64_t end = std::clamp(window.available - start, begin, length);
  const auto write = [&](int64_t first, int64_t last, const std::byte* from) {
    if (first < last) device_.launch(window_part(window, first, last, from, address(window.out)), step().instruction);
  };
  const int64_t stride = copy.operands[0].strides[window.dim] * byte_size(copy.out_dtype);
  write(0, begin, nullptr);
  if (begin < end) write(begin, end, address(window.in) + (start + begin) * stride);
  write(end, length, nullptr);
  note_time();
  return true;
}

bool RankRunner::take(const step::Calculate& calculation) {
  std::array<Scalar, 3> values;
  const std::span<Scalar> operands(values.data(), operand_count(calculation.formula));
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = value(calculation.operands[i]);
  const std::optional<Scalar> result = calculate(calculation.formula, operands);
  numbers_[calculation.slot] = result.value_or(Scalar());
  if (result) return true;
  const bool by_zero = operands.size() == 2 && operands[1].as_real() == 0;
  record(position(), step().instruction, ErrorCode::kBadArithmetic,
         fmt::format("{} {}", written_out(calculation.formula, operands),
                     by_zero ? "divides by zero" : "is too large for a 64-bit integer"),
         by_zero ? "check how the divisor depends on the loop's index, which counts from 0"
                 : "write one of the numbers as a fraction, such as 2.0, to compute in floating point");
  return true;
}

bool RankRunner::take(const step::Post& post) {
  device_.flush();
  const int instruction = step().instruction;
  exchanges_[post.slot].post(
      {context_.job.graph.mesh, rank_, device_, context_.transport, instruction, span_of(instruction)}, post,
      post.exchange.sequence + looped_, address(post.send), address(post.receive));
  context_.event_count.notify_all();
  note_time();
  return true;
}

bool RankRunner::take(const step::Wait& finish) {
  // A poll that takes longer than this has moved some of the data.
  constexpr std::chrono::microseconds kIdlePoll(5);
  using Seconds = std::chrono::duration<double>;
  device_.flush();
  const Clock::time_point before = Clock::now();
  if (waiting_since_) polling_.waiting_seconds += Seconds(before - *waiting_since_).count();
  if (exchanges_[finish.slot].poll(context_.transport, rank_)) {
    context_.event_count.notify_all();
    if (waiting_since_) {
      polling_.seconds += Seconds(Clock::now() - before).count();
      timer_.count_as(next_, position(), std::exchange(polling_, {}));
    } else {
      note_time();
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

bool RankRunner::take(const step::Probe& /*probe*/) {
  device_.flush();
  return false;
}

bool RankRunner::take(const step::LoopBegin& enter) {
  device_.mark_iteration();
  numbers_[enter.index] = Scalar::integer(enter.first);
  return true;
}

bool RankRunner::take(const step::LoopExit& leave) {
  device_.mark_iteration();
  if (numbers_[leave.index].as_integer() == leave.last) next_ = leave.exit - 1;
  return true;
}

bool RankRunner::take(const step::LoopBackEdge& again) {
  numbers_[again.index] = Scalar::integer(numbers_[again.index].as_integer() + 1);
  looped_ += again.length;
  next_ = again.body - 1;
  return true;
}

}  // namespace spmdrun
