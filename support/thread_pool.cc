#include "support/thread_pool.h"

#include <system_error>
#include <utility>

namespace spmdrun {
namespace {

constexpr int kTurnsWithoutYielding = 128;
constexpr int kTurnsBeforeSleep = 256;

}  // namespace

bool EventCount::wait(std::chrono::microseconds limit) {
  std::unique_lock lock(mutex_);
  ++sleepers_;
  const bool rang = rung_.wait_for(lock, limit) == std::cv_status::no_timeout;
  --sleepers_;
  return rang;
}

void EventCount::ring() {
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  rung_.notify_all();
}

bool SpinWait::spin() {
  if (turns_ >= kTurnsBeforeSleep) return false;
  if (++turns_ > kTurnsWithoutYielding) std::this_thread::yield();
#ifdef __x86_64__
  for (int i = 0; i < 4; ++i) __builtin_ia32_pause();
#endif
  return true;
}

bool SpinWait::has_spun_a_while() const { return turns_ > kTurnsWithoutYielding; }

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    dismissed_ = true;
    ++round_;
  }
  changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::hire() {
  try {
    for (int worker = static_cast<int>(helpers_.size()) + 1; worker < size_; ++worker) {
      helpers_.emplace_back([this, worker] { help(worker); });
    }
  } catch (const std::system_error&) {
    size_ = static_cast<int>(helpers_.size()) + 1;  // those that the system allows can do all the work
  }
}

void ThreadPool::attempt(const std::function<void(int)>& task, int worker) {
  try {
    task(worker);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
    has_failed_ = true;
  }
}

void ThreadPool::help(int worker) {
  for (uint64_t seen = 0;;) {
    for (SpinWait spin_wait; round_ == seen && spin_wait.spin();) {
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return round_ != seen; });
    if (dismissed_) return;
    seen = round_;
    const std::function<void(int)>* task = task_;
    if (task == nullptr) continue;
    ++helping_;
    lock.unlock();
    attempt(*task, worker);
    lock.lock();
    if (--helping_ == 0) changed_.notify_all();
  }
}

void ThreadPool::run(const std::function<void(int)>& task) {
  hire();
  std::unique_lock lock(mutex_);
  task_ = &task;
  ++round_;
  lock.unlock();
  changed_.notify_all();
  attempt(task, 0);
  for (SpinWait spin_wait; helping_ > 0 && spin_wait.spin();) {
  }
  lock.lock();
  task_ = nullptr;
  changed_.wait(lock, [&] { return helping_ == 0; });
  has_failed_ = false;
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

}  // namespace spmdrun
