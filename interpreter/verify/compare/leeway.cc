#include "interpreter/verify/compare/leeway.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace spmdrun::verification {
namespace {

using plain::Cells;
using plain::real_of;

constexpr double kTimesTheNoise = 4;
// Past this relative movement a few copies no longer bound each element on its own.
constexpr double kUnsettled = 0x1p-11;
constexpr size_t kSamples = 4096;

template <class Value>
double quantile(size_t count, double share, const Value& value) {
  std::vector<double> samples;
  for (size_t i = 0; i < count; i += (count / kSamples) | 1) {
    if (const double sample = value(i); !std::isnan(sample)) samples.push_back(sample);
  }
  if (samples.empty()) return 0;
  const auto chosen = samples.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(samples.size() - 1));
  std::nth_element(samples.begin(), chosen, samples.end());
  return *chosen;
}

// How far each element of one replica may be off.
class Allowance {
 public:
  Allowance(const Side& got, const Side& want, const Leeway& leeway, size_t replica)
      : want_(*want.facing(replica).cells), want_is_real_(want.is_real) {
    for (const Wobble& wobble : leeway.wobbles) {
      for (const Side& copy : wobble.copies) widen(wobble.exact, copy, wobble.weight, replica);
    }
    if (!got.is_real && !want.is_real) return;
    relative_ = leeway.relative;
    floor_ = std::numeric_limits<double>::min() +
             leeway.typical * quantile(want_.size(), 0.25, [&](size_t i) { return size(i) > 0 ? size(i) : NAN; });
    if (!moved_.empty() && quantile(want_.size(), 0.5, [&](size_t i) { return moved_[i] / size(i); }) > kUnsettled) {
      floor_ += kTimesTheNoise * quantile(want_.size(), 0.5, [&](size_t i) { return moved_[i] > 0 ? moved_[i] : NAN; });
    }
  }

  bool covers(size_t i, double gap) const {
    if (std::isinf(gap)) return !flipped_.empty() && flipped_[i];
    return gap <= floor_ + relative_ * size(i) + (moved_.empty() ? 0 : kTimesTheNoise * moved_[i]);
  }

 private:
  double size(size_t i) const {
    const double value = real_of(want_[i], want_is_real_);
    return std::isfinite(value) ? std::fabs(value) : 0;
  }

  void widen(const Side& exact, const Side& copy, double weight, size_t replica) {
    const Cells& a = *exact.facing(replica).cells;
    const Cells& b = *copy.facing(replica).cells;
    moved_.resize(a.size());
    flipped_.resize(a.size());
    for (size_t i = 0; i < a.size(); ++i) {
      const double gap = gap_between(a[i], exact.is_real, b[i], copy.is_real);
      if (std::isinf(gap)) flipped_[i] = true;
      if (std::isfinite(gap)) moved_[i] = std::max(moved_[i], weight * gap);
    }
  }

  const Cells& want_;
  bool want_is_real_;
  double relative_ = 0;
  double floor_ = 0;
  std::vector<double> moved_;
  std::vector<bool> flipped_;  // noise decides whether it is infinite
};

}  // namespace

std::optional<Disagreement> disagreement(const Side& got, const Side& want, const Leeway& leeway) {
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    if (!same_shape(got.replicas[r], want.facing(r))) return Disagreement{.shapes_differ = true, .replica = r};
  }
  Disagreement found{.off = std::vector<std::vector<bool>>(got.replicas.size())};
  double worst = -1;
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    const plain::Piece& a = got.replicas[r].cells;
    const plain::Piece& b = want.facing(r).cells;
    if (!a) continue;
    if (r > 0 && a == got.replicas[r - 1].cells && b == want.facing(r - 1).cells) {
      found.off[r] = found.off[r - 1];
      continue;
    }
    const Allowance allowance(got, want, leeway, r);
    for (size_t i = 0; i < a->size(); ++i) {
      const double gap = gap_between((*a)[i], got.is_real, (*b)[i], want.is_real);
      if (allowance.covers(i, gap)) continue;
      const bool both_nan = std::isnan(real_of((*a)[i], got.is_real)) && std::isnan(real_of((*b)[i], want.is_real));
      if (both_nan && leeway.nan_equals_nan) continue;
      found.off[r].resize(a->size());
      found.off[r][i] = true;
      if (gap <= worst || std::isnan(worst)) continue;
      worst = gap;
      found.replica = r;
      found.element = static_cast<int64_t>(i);
    }
  }
  if (worst < 0) return std::nullopt;
  return found;
}

}  // namespace spmdrun::verification
