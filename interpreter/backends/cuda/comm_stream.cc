#include "interpreter/backends/cuda/comm_stream.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/backends/cuda/communicator.h"

namespace spmdrun::cuda {
namespace {

[[noreturn]] void fail_at(const CommStream::Origin& origin, Diagnostic diagnostic) {
  diagnostic.span = origin.step;
  diagnostic.why = "the first exchange that is not known to have succeeded";
  throw QueuedFailure(std::move(diagnostic), origin.rank);
}

}  // namespace

CommStream::~CommStream() {
  unfinished_.clear();
  joined_.clear();
  if (!kernels_.can_clean_up()) return;
  for (cudaEvent_t event : spare_events_) cudaEventDestroy(event);
}

uint64_t CommStream::mark_kernels() { return has_own_stream() ? kernels_.record_fence() : 0; }

CommStream::Event CommStream::record(Stream& stream) {
  stream.throttle();
  if (spare_events_.empty()) spare_events_.push_back(stream.make_timer());
  Event event(spare_events_.back(), [this](cudaEvent_t used) { spare_events_.push_back(used); });
  spare_events_.pop_back();
  stream.check(cudaEventRecord(event.get(), stream.handle()), "starting a timer");
  return event;
}

std::shared_ptr<CommStream::Work> CommStream::begin(uint64_t mark, const Origin& origin) {
  if (has_own_stream()) stream_.wait_for_fence(kernels_, mark);
  return std::make_shared<Work>(Work{.origin = origin, .start = record(stream_)});
}

void CommStream::end(const std::shared_ptr<Work>& work) {
  if (has_own_stream()) work->end = record(stream_);
  work->fence = stream_.record_fence();
  unfinished_.push_back(work);
}

void CommStream::join(const std::shared_ptr<Work>& work) {
  if (!has_own_stream()) return;
  joined_.push_back(work);
  if (work->awaited) return;  // by another rank of this GPU
  work->awaited = record(kernels_);
  kernels_.wait_for_fence(stream_, work->fence);
}

ExchangeTime CommStream::time_of(const WorkList& works) const {
  ExchangeTime time;
  for (const auto& work : works) {
    stream_.select();
    time.seconds += std::max(0.0, stream_.seconds_between(work->start.get(), work->end.get()));
    time.waiting_seconds += std::max(0.0, stream_.seconds_between(work->awaited.get(), work->end.get()));
  }
  return time;
}

const CommStream::Origin* CommStream::oldest_unfinished() {
  for (; !unfinished_.empty(); unfinished_.pop_front()) {
    const Work& work = *unfinished_.front();
    const bool has_finished = stream_.reached(work.fence);
    try {
      work.origin.communicator->check_health();  // also if it has finished: a collective that fails leaves the stream
    } catch (const Failure& failure) {
      fail_at(work.origin, failure.diagnostics.front());
    }
    if (!has_finished) return &work.origin;
  }
  return nullptr;
}

void CommStream::fail_if_exchanging() {
  const Origin* origin = oldest_unfinished();
  if (origin == nullptr) return;
  stream_.select();
  if (cudaEventQuery(unfinished_.front()->start.get()) != cudaSuccess) return;
  fail_at(*origin,
          {ErrorCode::kTimeout,
           fmt::format("GPU {} was still exchanging data with the other GPUs when the time ran out", stream_.gpu()),
           {},
           "allow more time with --timeout, or run with NCCL_DEBUG=WARN to see NCCL's own messages"});
}

}  // namespace spmdrun::cuda
