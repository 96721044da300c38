#include "tests/interpreter/backends/cuda/ptx/block_scheduler.h"

#include <algorithm>

namespace spmdrun::ptx {
namespace {

constexpr size_t kStackBytes = size_t{128} << 10;

// makecontext() cannot pass a pointer.
thread_local BlockScheduler* current = nullptr;

}  // namespace

BlockScheduler::BlockScheduler(uint32_t threads, RaceDetector& races)
    : races_(races), fibers_(threads), stacks_(std::make_unique_for_overwrite<std::byte[]>(threads * kStackBytes)) {}

void BlockScheduler::enter_fiber() {
  BlockScheduler& self = *current;
  try {
    (*self.run_thread_)(self.running_);
  } catch (...) {
    self.thrown_ = std::current_exception();
  }
  self.fibers_[self.running_].state = Fiber::kExited;
}

const BlockScheduler::Release& BlockScheduler::wait(const Wait& wait) {
  Fiber& fiber = fibers_[running_];
  fiber.state = Fiber::kWaiting;
  fiber.wait = wait;
  swapcontext(&fiber.context, &scheduler_);
  return fiber.release;
}

// As on a card, nobody waits for a thread that has exited.
bool BlockScheduler::release_warp_of(uint32_t thread) {
  const Wait wait = fibers_[thread].wait;
  if (fibers_[thread].state != Fiber::kWaiting || wait.kind == Wait::kBlockBarrier) return false;
  const uint32_t first = thread / kWarpSize * kWarpSize;
  Release release;
  for (uint32_t lane = 0; lane < kWarpSize && first + lane < fibers_.size(); ++lane) {
    const Fiber& other = fibers_[first + lane];
    if ((wait.mask >> lane & 1) == 0 || other.state == Fiber::kExited) continue;
    if (other.state != Fiber::kWaiting || other.wait.kind != wait.kind || other.wait.mask != wait.mask) return false;
    release.lanes |= 1U << lane;
    release.values[lane] = other.wait.value;
  }
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    if ((release.lanes >> lane & 1) == 0) continue;
    fibers_[first + lane].state = Fiber::kReady;
    fibers_[first + lane].release = release;
  }
  if (wait.kind == Wait::kWarpBarrier) races_.note_warp_barrier(thread / kWarpSize, release.lanes);
  return true;
}

// CUDA leaves it undefined if threads wait at different calls of __syncthreads(), so that counts as a deadlock.
bool BlockScheduler::release_block() {
  Release release;
  int line = 0;
  for (const Fiber& fiber : fibers_) {
    if (fiber.state == Fiber::kExited) continue;
    if (fiber.wait.kind != Wait::kBlockBarrier || (line != 0 && fiber.wait.line != line)) return false;
    line = fiber.wait.line;
    release.sum += fiber.wait.value;
  }
  for (Fiber& fiber : fibers_) {
    if (fiber.state == Fiber::kExited) continue;
    fiber.state = Fiber::kReady;
    fiber.release = release;
  }
  races_.note_block_barrier();
  return true;
}

std::optional<BlockScheduler::Deadlock> BlockScheduler::run(const std::function<void(uint32_t)>& run_thread) {
  current = this;
  run_thread_ = &run_thread;
  for (size_t thread = 0; thread < fibers_.size(); ++thread) {
    Fiber& fiber = fibers_[thread];
    fiber.state = Fiber::kReady;
    getcontext(&fiber.context);
    fiber.context.uc_stack = {stacks_.get() + thread * kStackBytes, 0, kStackBytes};
    fiber.context.uc_link = &scheduler_;
    makecontext(&fiber.context, enter_fiber, 0);
  }
  while (true) {
    for (running_ = 0; running_ < fibers_.size(); ++running_) {
      if (fibers_[running_].state == Fiber::kReady) swapcontext(&scheduler_, &fibers_[running_].context);
      if (thrown_) std::rethrow_exception(thrown_);
    }
    const auto is_waiting = [](const Fiber& fiber) { return fiber.state == Fiber::kWaiting; };
    const auto waiting = std::find_if(fibers_.begin(), fibers_.end(), is_waiting);
    if (waiting == fibers_.end()) return std::nullopt;
    bool has_released = false;
    for (uint32_t thread = 0; thread < fibers_.size(); ++thread) has_released |= release_warp_of(thread);
    if (!has_released && !release_block()) {
      return Deadlock{static_cast<uint32_t>(waiting - fibers_.begin()), waiting->wait.line};
    }
  }
}

}  // namespace spmdrun::ptx
