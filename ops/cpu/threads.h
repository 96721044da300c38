#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "support/thread_pool.h"

namespace spmdrun::cpu {

// The threads among which one kernel is shared: the caller's, and count() - 1 more.
class Threads {
 public:
  explicit Threads(int count) : count_(count), pool_(count) {}
  // Only the caller's. Any number of threads may use it at once.
  static Threads& alone() {
    static Threads alone(1);
    return alone;
  }

  // The pool may get fewer, which must not change a result.
  int count() const { return count_; }

  // Calls work(begin, end) on ranges that cover [0, items). Which ranges those are must not change a result. `grain`
  // items are worth waking a thread for.
  template <class Work>
  void share(int64_t items, int64_t grain, const Work& work) {
    if (count_ == 1 || items < 2 * std::max<int64_t>(grain, 1)) return work(int64_t{0}, items);
    const int64_t chunk = std::max({int64_t{1}, grain / 2, items / (kChunksPerThread * count_)});
    std::atomic<int64_t> taken = 0;
    pool_.run([&](int /*worker*/) {
      for (int64_t first = taken.fetch_add(chunk); first < items; first = taken.fetch_add(chunk)) {
        work(first, std::min(first + chunk, items));
      }
    });
  }

 private:
  // A thread takes a chunk of neighbouring items, which the processor prefetches.
  static constexpr int64_t kChunksPerThread = 8;

  int count_;
  ThreadPool pool_;
};

// The items that are worth a thread, for a kernel that is bound by memory and touches `elements` in each.
inline int64_t grain_for(int64_t elements) { return (int64_t{1} << 14) / std::max<int64_t>(elements, 1); }

}  // namespace spmdrun::cpu
