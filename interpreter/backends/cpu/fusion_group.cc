#include "interpreter/backends/cpu/fusion_group.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>
#include <utility>

#include "ops/cpu/kernels.h"

namespace spmdrun {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using cpu::Reach;

// All in bytes of one tensor. A smaller tensor stays in the cache anyway, and a larger part does not.
constexpr int64_t kSmallestTensor = 128 << 10;
constexpr int64_t kLargestPart = 512 << 10;
constexpr int64_t kSlice = 32 << 10;
// A thread takes neighbouring slices, which the processor fetches ahead.
constexpr int64_t kTurnsOfAThread = 8;
constexpr int kMaxLinks = 32;

bool are_apart(const Reach& a, const Reach& b, int64_t parts) {
  return a.end(parts) <= b.start || b.end(parts) <= a.start;
}

// Whether each part of `ahead` lies past all the parts of `behind` that come before it.
bool stays_ahead(const Reach& ahead, const Reach& behind, int64_t parts) {
  const auto holds_for = [&](int64_t part) { return behind.end(part) <= ahead.start + part * ahead.step; };
  return holds_for(1) && holds_for(parts - 1);
}

bool may_be_large(const Kernel& kernel) {
  const auto* map = std::get_if<ElementwiseKernel>(&kernel);
  if (map == nullptr) return true;
  const int64_t elements = std::accumulate(map->shape, map->shape + map->ndim, int64_t{1}, std::multiplies());
  return elements * static_cast<int64_t>(sizeof(double)) >= kSmallestTensor;
}

}  // namespace

int64_t FusionGroup::bytes_of_a_part(const Link& link, int64_t parts) {
  int64_t most = 1;
  for (const Reach& reach : link.reaches) most = std::max(most, std::min(reach.step, reach.extent));
  return most * (link.parts / parts);
}

// Slicing runs a later kernel's first parts before an earlier kernel's last ones. On several threads it may also run
// its last parts before the other's first.
bool FusionGroup::keeps_order(const Link& earlier, const Link& later, int64_t parts) const {
  for (const Reach& first : earlier.reaches) {
    for (const Reach& second : later.reaches) {
      const Reach a = first.by(earlier.parts / parts);
      const Reach b = second.by(later.parts / parts);
      if ((!a.writes && !b.writes) || are_apart(a, b, parts)) continue;
      if (!stays_ahead(a, b, parts) || (pool_.size() > 1 && !stays_ahead(b, a, parts))) return false;
    }
  }
  return true;
}

bool FusionGroup::add(const Kernel& kernel) {
  if (size() == kMaxLinks || (links_.empty() && !may_be_large(kernel))) return false;
  const int64_t own_parts = cpu::part_count(kernel);
  const int64_t parts = links_.empty() ? own_parts : std::gcd(parts_, own_parts);
  if (parts < 2) return false;
  Link link{kernel, own_parts, cpu::reaches_of(kernel)};
  if (links_.empty() ? bytes_of_a_part(link, 1) < kSmallestTensor : bytes_of_a_part(link, parts) > kLargestPart) {
    return false;
  }
  // What is in order stays so when its parts are joined into fewer, so the earlier pairs need no second look.
  for (const Link& earlier : links_) {
    if (bytes_of_a_part(earlier, parts) > kLargestPart || !keeps_order(earlier, link, parts)) return false;
  }
  links_.push_back(std::move(link));
  parts_ = parts;
  return true;
}

std::vector<double> FusionGroup::run() {
  const Clock::time_point start = Clock::now();
  const std::vector<Link> links = std::exchange(links_, {});
  int64_t bytes = 1;
  for (const Link& link : links) bytes = std::max(bytes, bytes_of_a_part(link, parts_));
  const int64_t in_a_turn = std::max<int64_t>(1, parts_ / (kTurnsOfAThread * pool_.size()));
  const int64_t in_a_slice = links.size() == 1 ? in_a_turn : std::max<int64_t>(1, kSlice / bytes);

  std::vector<double> seconds(links.size());
  std::atomic<int64_t> taken = 0;
  const auto run_slice = [&](int64_t first, int64_t count, bool is_timed) {
    Clock::time_point before = Clock::now();
    for (size_t i = 0; i < links.size(); ++i) {
      const int64_t own = links[i].parts / parts_;
      cpu::run_kernel(cpu::some_parts(links[i].kernel, first * own, count * own));
      if (!is_timed) continue;
      const Clock::time_point now = Clock::now();
      seconds[i] += Seconds(now - std::exchange(before, now)).count();
    }
  };
  pool_.run([&](int worker) {
    for (int64_t first = taken.fetch_add(in_a_turn); first < parts_; first = taken.fetch_add(in_a_turn)) {
      const int64_t end = std::min(first + in_a_turn, parts_);
      for (; first < end; first += in_a_slice) run_slice(first, std::min(in_a_slice, end - first), worker == 0);
    }
  });

  const double elapsed = Seconds(Clock::now() - start).count();
  const double timed = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  for (double& share : seconds) share = elapsed * (timed > 0 ? share / timed : 1.0 / static_cast<double>(links.size()));
  return seconds;
}

}  // namespace spmdrun
