#include "tests/interpreter/backends/cuda/ptx/block_scheduler.h"

#include <ucontext.h>

#include <algorithm>
#include <deque>
#include <memory>

namespace spmdrun::ptx {
namespace {

constexpr size_t kStackBytes = size_t{128} << 10;

// makecontext() cannot pass a pointer.
thread_local BlockScheduler* current = nullptr;

}  // namespace

// Fibers switch with _longjmp(), because swapcontext() makes a system call each time.
struct BlockScheduler::Stack {
  std::unique_ptr<std::byte[]> memory = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
  std::jmp_buf start{};  // at the top of enter_fiber()
  std::jmp_buf waiting{};
};

BlockScheduler::BlockScheduler(uint32_t threads, RaceDetector& races) : races_(races), fibers_(threads) {}

BlockScheduler::Stack& BlockScheduler::stack_of(uint32_t thread) {
  thread_local std::deque<Stack> stacks;
  if (thread < stacks.size()) return stacks[thread];
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {stacks.emplace_back().memory.get(), 0, kStackBytes};
  makecontext(&context, enter_fiber, 0);
  if (_setjmp(current->scheduler_) == 0) setcontext(&context);
  return stacks.back();
}

void BlockScheduler::enter_fiber() {
  if (_setjmp(stack_of(current->running_).start) != 0) {
    try {
      (*current->run_thread_)(current->running_);
    } catch (...) {
      current->thrown_ = std::current_exception();
    }
    current->fibers_[current->running_].state = Fiber::kExited;
  }
  _longjmp(current->scheduler_, 1);
}

void BlockScheduler::resume_running() {
  if (_setjmp(scheduler_) == 0) _longjmp(*fibers_[running_].resumption, 1);
}

const BlockScheduler::Release& BlockScheduler::wait(const Wait& wait) {
  fibers_[running_].state = Fiber::kWaiting;
  fibers_[running_].wait = wait;
  fibers_[running_].resumption = &stack_of(running_).waiting;
  if (_setjmp(*fibers_[running_].resumption) == 0) _longjmp(scheduler_, 1);
  return fibers_[running_].release;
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
  for (running_ = 0; running_ < fibers_.size(); ++running_) {
    fibers_[running_].state = Fiber::kReady;
    fibers_[running_].resumption = &stack_of(running_).start;
  }
  while (true) {
    for (running_ = 0; running_ < fibers_.size(); ++running_) {
      if (fibers_[running_].state == Fiber::kReady) resume_running();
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
