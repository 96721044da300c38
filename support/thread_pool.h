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

// Where a thread with nothing to do sleeps. Ringing costs next to nothing while nobody does.
class EventCount {
 public:
  // True if it rang. A ring just before the call is missed, so the limit is short.
  bool wait(std::chrono::microseconds limit);
  void ring();

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable rung_;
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
  void hire();
  void help(int worker);
  void attempt(const std::function<void(int)>& task, int worker);

  int size_;
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(int)>* task_ = nullptr;  // while helpers may join
  std::atomic<uint64_t> round_ = 0;
  std::atomic<int> helping_ = 0;
  bool dismissed_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
};

}  // namespace spmdrun
