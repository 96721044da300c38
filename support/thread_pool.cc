#include "support/thread_pool.h"

#include <sched.h>

#include <algorithm>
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
  const bool was_notified = notified_.wait_for(lock, limit) == std::cv_status::no_timeout;
  --sleepers_;
  return was_notified;
}

void EventCount::notify_all() {
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  notified_.notify_all();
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
    is_stopping_ = true;
    ++round_;
  }
  changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::start_workers() {
  try {
    for (int worker = static_cast<int>(helpers_.size()) + 1; worker < size_; ++worker) {
      helpers_.emplace_back([this, worker] { work_loop(worker); });
    }
  } catch (const std::system_error&) {
    size_ = static_cast<int>(helpers_.size()) + 1;  // those that the system allows can do all the work
  }
}

void ThreadPool::call(const std::function<void(int)>& task, int worker) {
  try {
    task(worker);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
    has_failed_ = true;
  }
}

void ThreadPool::work_loop(int worker) {
  for (uint64_t seen = 0;;) {
    for (SpinWait spin_wait; round_ == seen && spin_wait.spin();) {
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return round_ != seen; });
    if (is_stopping_) return;
    seen = round_;
    const std::function<void(int)>* task = task_;
    if (task == nullptr) continue;
    ++helping_;
    lock.unlock();
    call(*task, worker);
    lock.lock();
    if (--helping_ == 0) changed_.notify_all();
  }
}

void ThreadPool::run(const std::function<void(int)>& task) {
  start_workers();
  std::unique_lock lock(mutex_);
  task_ = &task;
  ++round_;
  lock.unlock();
  changed_.notify_all();
  call(task, 0);
  for (SpinWait spin_wait; helping_ > 0 && spin_wait.spin();) {
  }
  lock.lock();
  task_ = nullptr;
  changed_.wait(lock, [&] { return helping_ == 0; });
  has_failed_ = false;
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

int available_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& work) {
  constexpr int kMaxThreads = 16;  // each call starts its own
  int64_t parts = count / std::max<int64_t>(grain, 1);
  if (parts <= 1) return work(0, count);
  parts = std::min<int64_t>({parts, available_cores(), kMaxThreads});
  std::atomic<int64_t> next = 0;
  ThreadPool(static_cast<int>(parts)).run([&](int /*worker*/) {
    for (int64_t part = next++; part < parts; part = next++) work(count * part / parts, count * (part + 1) / parts);
  });
}

}  // namespace spmdrun
