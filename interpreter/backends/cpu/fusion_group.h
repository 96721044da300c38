#pragma once

#include <cstdint>
#include <vector>

#include "ops/cpu/parts.h"
#include "support/thread_pool.h"

namespace spmdrun {

// Large kernels that follow one another, fused: all of them run on one slice of their data while that is in the cache,
// and then on the next. Each still writes all its results, so they are the same as if each had run alone.
class FusionGroup {
 public:
  explicit FusionGroup(ThreadPool& pool) : pool_(pool) {}

  int size() const { return static_cast<int>(links_.size()); }

  // False if the kernel cannot join, or is too small to start a chain.
  bool add(const Kernel& kernel);
  // Empties the chain, and returns each kernel's share of the seconds taken.
  std::vector<double> run();
  void clear() { links_.clear(); }

 private:
  struct Link {
    Kernel kernel;
    int64_t parts = 0;
    std::vector<cpu::Reach> reaches;
  };

  // The most bytes of one tensor in a part, if the link is cut into `parts`.
  static int64_t bytes_of_a_part(const Link& link, int64_t parts);
  bool keeps_order(const Link& earlier, const Link& later, int64_t parts) const;

  ThreadPool& pool_;
  std::vector<Link> links_;
  int64_t parts_ = 0;  // divides each link's
};

}  // namespace spmdrun
