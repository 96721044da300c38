#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace spmdrun {

// Idle threads sleep on this. Notifying it costs one atomic load while none does.
class EventCount {
 public:
  // True if it was notified. A notification just before the call is missed, so the limit is short.
  bool wait(std::chrono::microseconds limit);
  void notify_all();

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable notified_;
};

// Lets a thread wait without the cost of sleeping, for as long as a sleep would cost.
class SpinWait {
 public:
  // False once it is time to sleep instead.
  bool spin();
  bool has_spun_a_while() const;
  void reset() { turns_ = 0; }

 private:
  int turns_ = 0;
};

// Threads that help the calling thread. They start when first needed, and are kept between tasks.
class ThreadPool {
 public:
  explicit ThreadPool(int size) : size_(size) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  // Calls task(0) here, and task(i) on each helper that wakes before that returns. So task(0) must be able to do all
  // the work. Rethrows the first exception, once every call has returned.
  void run(const std::function<void(int worker)>& task);
  // Whether a call of the present task has thrown, so that the others should return.
  bool has_failed() const { return has_failed_; }

 private:
  void start_workers();
  void work_loop(int worker);
  void call(const std::function<void(int)>& task, int worker);

  int size_;
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(int)>* task_ = nullptr;  // while helpers may join
  std::atomic<uint64_t> round_ = 0;
  std::atomic<int> helping_ = 0;
  bool is_stopping_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
};

// The cores that this process may run on.
int available_cores();

// Calls work(begin, end) on ranges that cover [0, count), with a thread for each `grain` up to the number of cores.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t begin, int64_t end)>& work);

}  // namespace spmdrun
