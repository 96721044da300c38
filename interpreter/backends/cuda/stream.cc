#include "interpreter/backends/cuda/stream.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/backends/cuda/cuda_backend.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

// The driver blocks, with no deadline, once about a thousand launches are waiting.
constexpr uint64_t kMaxQueued = 384;
constexpr Seconds kCleanUpTime(1);
// CUDA and NCCL have no waits that time out, so each wait is a poll.
constexpr Backoff kPolling{.spin = std::chrono::milliseconds(2), .max_sleep = std::chrono::microseconds(20)};

}  // namespace

KernelCall::KernelCall(const void* function, const Grid& grid) {
  parameters.func = const_cast<void*>(function);
  parameters.gridDim = static_cast<unsigned>(grid.blocks);
  parameters.blockDim = grid.block_threads;
  parameters.sharedMemBytes = grid.shared_bytes;
  parameters.kernelParams = arguments_.data();
}

KernelCall::KernelCall(const Launch& launch) : KernelCall(entry_for(launch.body.index()), launch.grid()) {
  arguments_[0] = const_cast<void*>(std::visit([](const auto& one) -> const void* { return &one; }, launch.body));
  arguments_[1] = const_cast<int64_t*>(&launch.threads);
}

KernelCall::KernelCall(const GeneratedLaunch& launch) : KernelCall(launch.function, launch.grid) {
  for (size_t i = 0; i < launch.arguments.size(); ++i) arguments_[i] = const_cast<uint64_t*>(&launch.arguments[i]);
}

Stream::Stream(int gpu, bool has_second) : gpu_(gpu) {
  select();
  check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), "making a stream");
  if (has_second) second_.reset(new Stream(this));
}

// The second stream has the highest priority, or an exchange would wait for the end of a long kernel, and its peers
// with it.
Stream::Stream(const Stream* first) : gpu_(first->gpu_), first_(first) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "making a stream");
  check(cudaStreamCreateWithPriority(&handle_, cudaStreamNonBlocking, highest), "making a stream");
}

Stream::~Stream() {
  if (!can_clean_up()) return;
  for (const Fence& fence : fences_) cudaEventDestroy(fence.event);
  cudaStreamDestroy(handle_);
}

void Stream::fail_at_unfinished_step(Diagnostic diagnostic) const {
  const auto step = std::ranges::upper_bound(first_->steps_, first_->finished_, {}, &Step::fence);
  if (step == first_->steps_.end()) throw Failure(std::move(diagnostic));
  diagnostic.why = "the first step that the GPU is not known to have finished";
  throw QueuedFailure(std::move(diagnostic), step->rank, step->instruction);
}

void Stream::check(cudaError_t status, const char* doing) const {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or cuBLAS and NCCL would take this error for their own
  const std::string message =
      fmt::format("GPU {} failed while {}: {} ({})", gpu_, doing, cudaGetErrorString(status), cudaGetErrorName(status));
  if (status == cudaErrorMemoryAllocation) {
    fail(ErrorCode::kOutOfMemory, {}, message,
         "see with nvidia-smi what else holds its memory, or use smaller tensors");
  }
  fail_at_unfinished_step({ErrorCode::kDeviceError, message, {}, kDeviceErrorHelp});
}

void Stream::select() const { check(cudaSetDevice(gpu_), "starting"); }

void Stream::load_kernels() const {
  select();
  for (size_t body = 0; body < std::variant_size_v<Body>; ++body) load_kernel(entry_for(body));
}

void Stream::load_kernel(const void* function) const {
  cudaFuncAttributes unused{};
  check(cudaFuncGetAttributes(&unused, function), "loading a kernel");
}

void Stream::flush_deferred() {
  if (deferred_) std::exchange(deferred_, nullptr)();
}

void Stream::throttle(size_t launches) {
  flush_deferred();
  if (queued_ - finished_ >= kMaxQueued) wait(deadline_);
  select();
  queued_ += launches;
}

void Stream::end_step(int rank, int instruction) {
  while (!steps_.empty() && steps_.front().fence <= finished_) steps_.pop_front();
  const uint64_t fence = record_event();
  steps_.push_back({fence, rank, instruction});
}

void Stream::launch(const KernelCall& call) {
  throttle();
  const cudaKernelNodeParams& kernel = call.parameters;
  check(cudaLaunchKernel(kernel.func, kernel.gridDim, kernel.blockDim, kernel.kernelParams, kernel.sharedMemBytes,
                         handle_),
        "running a kernel");
}

void Stream::copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0) return;
  throttle();
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, handle_), "copying between ranks");
}

void Stream::zero(void* memory, size_t bytes) {
  throttle();
  check(cudaMemsetAsync(memory, 0, bytes, handle_), "clearing memory");
}

void Stream::transfer(void* to, const void* from, size_t bytes, cudaMemcpyKind direction, Deadline deadline) {
  if (bytes == 0) return;
  wait(deadline);  // a copy of pageable memory would wait for the queue with no deadline
  throttle();
  check(cudaMemcpyAsync(to, from, bytes, direction, handle_), "copying to or from the host");
  wait(deadline);
}

cudaEvent_t Stream::make_timer() const {
  cudaEvent_t timer = nullptr;
  check(cudaEventCreate(&timer), "making a timer");
  return timer;
}

double Stream::seconds_between(cudaEvent_t from, cudaEvent_t to) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, from, to), "reading a timer");
  return 1e-3 * milliseconds;
}

uint64_t Stream::record_fence() { return last_fence_ = record_event(); }

uint64_t Stream::record_event() {
  flush_deferred();
  if (!fences_.empty() && fences_.back().number == queued_) return queued_;
  throttle();
  cudaEvent_t event = nullptr;
  if (!fences_.empty() && fences_.front().number <= finished_) {
    event = fences_.front().event;
    fences_.pop_front();
  } else {
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  }
  fences_.push_back({queued_, event});
  check(cudaEventRecord(event, handle_), "queueing an event");
  return queued_;
}

cudaEvent_t Stream::event_of(uint64_t fence) const { return std::ranges::find(fences_, fence, &Fence::number)->event; }

void Stream::wait_for_fence(const Stream& other, uint64_t fence) {
  if (other.finished_ >= fence) return;
  throttle();
  check(cudaStreamWaitEvent(handle_, other.event_of(fence), cudaEventWaitDefault), "ordering its streams");
}

bool Stream::is_done(cudaError_t queried) const {
  if (queried == cudaErrorNotReady) return false;
  check(queried, "running its queued work");
  return true;
}

bool Stream::reached(uint64_t fence) {
  if (finished_ >= fence) return true;
  select();
  if (!is_done(cudaEventQuery(event_of(fence)))) return false;
  finished_ = fence;
  return true;
}

bool Stream::is_idle() {
  // Once the GPU has faulted it answers no question, so its progress is noted as it goes.
  for (; !steps_.empty(); steps_.pop_front()) {
    if (!reached(steps_.front().fence)) return false;
  }
  if (finished_ < queued_) {
    select();
    if (!is_done(cudaStreamQuery(handle_))) return false;
    finished_ = queued_;
  }
  return true;
}

void Stream::wait_until(Deadline deadline, const std::function<bool()>& is_done) const {
  const auto observe = [&](WaitState state) {
    if (wait_observer_) wait_observer_(state);
    return state == WaitState::kFinished;
  };
  const auto poll = [&] { return observe(is_done() ? WaitState::kFinished : WaitState::kWaiting); };
  if (poll_until(deadline, poll, kPolling)) return;
  observe(WaitState::kLate);
  const std::string message = fmt::format("GPU {} had not finished its work when the time ran out", gpu_);
  fail_at_unfinished_step({ErrorCode::kTimeout, message, {}, "allow more time with --timeout"});
}

void Stream::wait(Deadline deadline) {
  flush_deferred();
  wait_until(deadline, [&] { return is_idle(); });
}

void Stream::wait_for_fences() {
  if (last_fence_ > 0) wait_until(deadline_, [&] { return reached(last_fence_); });
  if (second_ != nullptr) second_->wait_for_fences();
}

void Stream::wait_for_gpu() {
  wait(deadline_);
  if (second_ != nullptr) second_->wait(deadline_);
}

bool Stream::can_clean_up() noexcept {
  if (given_up_ || is_cuda_stuck() || cudaSetDevice(gpu_) != cudaSuccess) return false;
  cudaError_t status = cudaErrorNotReady;
  const auto poll = [&] { return (status = cudaStreamQuery(handle_)) != cudaErrorNotReady; };
  poll_until(deadline_after(kCleanUpTime), poll, kPolling);
  if (status != cudaSuccess || (second_ != nullptr && !second_->can_clean_up())) give_up();
  return !given_up_;
}

}  // namespace spmdrun::cuda
