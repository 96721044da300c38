#include "interpreter/verify/compare/tolerance.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "interpreter/verify/compare/clusters.h"

namespace spmdrun::verification {
namespace {

using plain::Cell;
using plain::Cells;
using plain::real_of;

constexpr double kTimesTheNoise = 4;
// Past this relative movement a few copies no longer bound each element on its own.
constexpr double kUnsettled = 0x1p-11;
// An eighth of the 0.1% that a comparison has to show.
constexpr double kSharp = 0x1p-13;
// Noise is 512 times the rounding, so it moves a residue much further than the two sides differ. In chaos it does not.
constexpr double kNoisePerResidue = 8;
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
  Allowance(const Side& got, const Side& want, const Tolerance& tolerance, size_t replica)
      : tolerance_(tolerance),
        want_(*want.facing(replica).cells),
        want_is_real_(want.is_real),
        is_real_(got.is_real || want.is_real) {
    for (const NoiseSamples& noise_samples : tolerance.wobbles) {
      for (const Side& copy : noise_samples.copies) widen(noise_samples.exact, copy, noise_samples.weight, replica);
    }
  }

  double size(size_t i) const {
    const double value = real_of(want_[i], want_is_real_);
    return std::isfinite(value) ? std::fabs(value) : 0;
  }
  double moved(size_t i) const { return moved_.empty() ? 0 : moved_[i]; }

  bool covers(size_t i, double gap) {
    if (std::isinf(gap)) return !flipped_.empty() && flipped_[i];
    if (!is_real_) return gap <= kTimesTheNoise * moved(i);
    double own = std::numeric_limits<double>::min() + tolerance_.relative * size(i) + kTimesTheNoise * moved(i);
    if (tolerance_.digits > 0) own += 5 * std::pow(10, std::floor(std::log10(size(i))) - tolerance_.digits);
    if (gap <= own) return true;
    const Floor& floor = floor_at(size(i));
    const double most = std::isinf(tolerance_.max_typical) ? INFINITY : tolerance_.max_typical * size(i);
    return gap <= own + std::min(floor.typical, most) + floor.unsettled;
  }

 private:
  // What an element gets from the others in its cluster.
  struct Floor {
    double typical = 0;
    double unsettled = 0;
  };

  const Floor& floor_at(double magnitude) {
    if (!clusters_) floors_.resize(clusters_.emplace(want_, want_is_real_).count());
    const MagnitudeClusters& clusters = *clusters_;
    const size_t cluster = clusters.of(magnitude);
    if (floors_[cluster]) return *floors_[cluster];
    const auto in_cluster = [&](double share, const auto& value) {
      return quantile(want_.size(), share, [&](size_t i) { return clusters.of(size(i)) == cluster ? value(i) : NAN; });
    };
    Floor floor{tolerance_.typical * in_cluster(0.25, [&](size_t i) { return size(i) > 0 ? size(i) : NAN; })};
    if (!moved_.empty() && in_cluster(0.5, [&](size_t i) { return moved_[i] / size(i); }) > kUnsettled)
      floor.unsettled = kTimesTheNoise * in_cluster(0.5, [&](size_t i) { return moved_[i] > 0 ? moved_[i] : NAN; });
    return floors_[cluster].emplace(floor);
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

  const Tolerance& tolerance_;
  const Cells& want_;
  bool want_is_real_;
  bool is_real_;
  std::vector<double> moved_;
  std::vector<bool> flipped_;  // noise decides whether it is infinite
  std::optional<MagnitudeClusters> clusters_;
  std::vector<std::optional<Floor>> floors_;
};

// The elements for which `is_off(allowance, replica, element, gap)` holds. The sides have the same shapes.
template <class IsOff>
std::optional<Disagreement> find_elements(const Side& got, const Side& want, const Tolerance& tolerance,
                                          const IsOff& is_off) {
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
    Allowance allowance(got, want, tolerance, r);
    for (size_t i = 0; i < a->size(); ++i) {
      const double gap = gap_between((*a)[i], got.is_real, (*b)[i], want.is_real);
      if (gap == 0) continue;
      const bool both_nan = std::isnan(real_of((*a)[i], got.is_real)) && std::isnan(real_of((*b)[i], want.is_real));
      if ((both_nan && tolerance.nan_equals_nan) || !is_off(allowance, r, i, gap)) continue;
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

bool is_near_tie(const Side& got, const Side& want, const Tolerance& tolerance, size_t replica, size_t i, double gap) {
  const auto gap_at = [&](const Side& a, const Side& b) {
    return gap_between((*a.facing(replica).cells)[i], a.is_real, (*b.facing(replica).cells)[i], b.is_real);
  };
  return std::any_of(tolerance.wobbles.begin(), tolerance.wobbles.end(), [&](const NoiseSamples& noise_samples) {
    const Side& other = gap_at(noise_samples.exact, got) == 0 ? want : got;
    return std::any_of(noise_samples.copies.begin(), noise_samples.copies.end(), [&](const Side& copy) {
      const double left = gap_at(copy, other);
      return std::isfinite(left) && left <= (other.is_real ? kSharp * gap : 0);
    });
  });
}

}  // namespace

std::optional<Disagreement> disagreement(const Side& got, const Side& want, const Tolerance& tolerance) {
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    if (!same_shape(got.replicas[r], want.facing(r))) return Disagreement{.shapes_differ = true, .replica = r};
  }
  return find_elements(got, want, tolerance, [](Allowance& allowance, size_t /*replica*/, size_t i, double gap) {
    return !allowance.covers(i, gap);
  });
}

std::optional<Unresolved> unresolved(const Side& got, const Side& want, const Tolerance& tolerance,
                                     double max_residue) {
  const auto is_sharp = [&](const Allowance& allowance, size_t i, double gap) {
    if (!got.is_real && !want.is_real) return false;
    if (gap <= std::numeric_limits<double>::min() + kSharp * allowance.size(i)) return true;
    return kNoisePerResidue * gap <= allowance.moved(i) && allowance.moved(i) <= max_residue;
  };
  const std::optional<Disagreement> not_sharp =
      find_elements(got, want, tolerance, [&](const Allowance& allowance, size_t /*replica*/, size_t i, double gap) {
        return !is_sharp(allowance, i, gap);
      });
  if (!not_sharp) return std::nullopt;
  std::optional<Disagreement> not_ties =
      find_elements(got, want, tolerance, [&](const Allowance& /*allowance*/, size_t replica, size_t i, double gap) {
        const std::vector<bool>& off = not_sharp->off[replica];
        return !off.empty() && off[i] && !is_near_tie(got, want, tolerance, replica, i, gap);
      });
  if (not_ties) return Unresolved{std::move(*not_ties)};
  const Side wanted = without_masks(want, want);
  if (relative_error(distance(without_masks(got, want), wanted), norm(wanted)) <= kMaxError) return std::nullopt;
  return Unresolved{*not_sharp, true};
}

}  // namespace spmdrun::verification
