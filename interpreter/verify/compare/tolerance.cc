#include "interpreter/verify/compare/tolerance.h"

#include <algorithm>
#include <bit>
#include <bitset>
#include <limits>

namespace spmdrun::verification {
namespace {

// Of many normal samples, the smallest is 2^k times less than the next with probability 2^-k: here one tensor in 256.
constexpr int kEmptyBinades = 8;
// The power of two below the smallest mask in common use, f16's -1e4.
constexpr double kMinMask = 8192;
// Past this relative movement, half of 0.1%, a few copies no longer bound each element on its own.
constexpr double kUnstable = 0x1p-11;
// An eighth of the 0.1% that a comparison has to show.
constexpr double kResolution = 0x1p-13;
// Quantiles are estimated from about this many elements, at an odd stride so as not to follow one column.
constexpr size_t kSamples = 4096;

// Groups a tensor's elements by magnitude, so that masks do not loosen the check of the other elements. A cluster
// starts after each run of kEmptyBinades exponents that no element has. Zeros are in the first.
class MagnitudeClusters {
 public:
  MagnitudeClusters(const Cells& cells, bool is_real) {
    constexpr int kExponents = 2047;  // of finite f64 values
    constexpr int kExponentBias = 1023;
    std::bitset<kExponents + 1> occurs;
    for (const Cell cell : cells) {
      const double magnitude = std::fabs(real_of(cell, is_real));
      if (magnitude > 0) occurs[std::bit_cast<uint64_t>(magnitude) >> 52] = true;
    }
    int last = -1;
    for (int exponent = 0; exponent < kExponents; ++exponent) {
      if (!occurs[exponent]) continue;
      if (last >= 0 && exponent - last > kEmptyBinades) starts_.push_back(std::ldexp(1.0, exponent - kExponentBias));
      last = exponent;
    }
  }

  size_t count() const { return starts_.size() + 1; }
  size_t of(double magnitude) const { return std::ranges::upper_bound(starts_, magnitude) - starts_.begin(); }
  // The magnitude from which elements are masks, or infinity. The first cluster never is one.
  double min_mask() const {
    const auto start = std::ranges::lower_bound(starts_, kMinMask);
    return start == starts_.end() ? INFINITY : *start;
  }

 private:
  std::vector<double> starts_;  // of each cluster but the first
};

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
class ElementTolerances {
 public:
  ElementTolerances(const Comparand& got, const Comparand& want, const Tolerance& tolerance, size_t replica)
      : tolerance_(tolerance),
        want_(*want.at(replica).cells),
        want_is_real_(want.is_real),
        is_real_(got.is_real || want.is_real) {
    for (const NoiseSamples& samples : tolerance.noise) widen(samples, replica);
  }

  double size(size_t i) const {
    const double value = real_of(want_[i], want_is_real_);
    return std::isfinite(value) ? std::fabs(value) : 0;
  }
  double moved(size_t i) const { return moved_.empty() ? 0 : moved_[i]; }

  bool covers(size_t i, double gap) {
    if (std::isinf(gap)) return !flipped_.empty() && flipped_[i];
    if (!is_real_) return gap <= kNoiseMargin * moved(i);
    double own = std::numeric_limits<double>::min() + tolerance_.relative * size(i) + kNoiseMargin * moved(i);
    own += tolerance_.absolute;
    if (tolerance_.digits > 0) own += 5 * std::pow(10, std::floor(std::log10(size(i))) - tolerance_.digits);
    if (gap <= own) return true;
    const Floor& floor = floor_at(size(i));
    const double most = std::isinf(tolerance_.max_typical) ? INFINITY : tolerance_.max_typical * size(i);
    return gap <= own + std::min(floor.typical, most) + floor.unstable;
  }

 private:
  // The absolute tolerance that a cluster gives its elements: from its lower quartile and, if it is unstable, from its
  // median movement.
  struct Floor {
    double typical = 0;
    double unstable = 0;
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
    if (!moved_.empty() && in_cluster(0.5, [&](size_t i) { return moved_[i] / size(i); }) > kUnstable)
      floor.unstable = kNoiseMargin * in_cluster(0.5, [&](size_t i) { return moved_[i] > 0 ? moved_[i] : NAN; });
    return floors_[cluster].emplace(floor);
  }

  void widen(const NoiseSamples& samples, size_t replica) {
    for (const Comparand& copy : samples.copies) {
      const Cells& a = *samples.exact.at(replica).cells;
      const Cells& b = *copy.at(replica).cells;
      moved_.resize(a.size());
      flipped_.resize(a.size());
      for (size_t i = 0; i < a.size(); ++i) {
        const double gap = gap_between(a[i], samples.exact.is_real, b[i], copy.is_real);
        if (std::isinf(gap)) flipped_[i] = true;
        if (std::isfinite(gap)) moved_[i] = std::max(moved_[i], samples.weight * gap);
      }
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

// The elements for which `is_off(tolerances, replica, element, gap)` holds. The sides have the same shapes.
template <class IsOff>
std::optional<Disagreement> find_elements(const Comparand& got, const Comparand& want, const Tolerance& tolerance,
                                          const IsOff& is_off) {
  Disagreement found{.off = std::vector<std::vector<bool>>(got.replicas.size())};
  double worst = -1;
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    const eval::Piece& a = got.replicas[r].cells;
    const eval::Piece& b = want.at(r).cells;
    if (!a) continue;
    if (got.repeats(r) && want.repeats(r)) {
      found.off[r] = found.off[r - 1];
      continue;
    }
    ElementTolerances tolerances(got, want, tolerance, r);
    for (size_t i = 0; i < a->size(); ++i) {
      const double gap = gap_between((*a)[i], got.is_real, (*b)[i], want.is_real);
      if (gap == 0) continue;
      const bool both_nan = std::isnan(real_of((*a)[i], got.is_real)) && std::isnan(real_of((*b)[i], want.is_real));
      if ((both_nan && tolerance.nan_equals_nan) || !is_off(tolerances, r, i, gap)) continue;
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

// Whether a noisy copy of one side lands on the other side's value, as when a comparison or a sort flips.
bool is_near_tie(const Comparand& got, const Comparand& want, const Tolerance& tolerance, size_t replica, size_t i,
                 double gap) {
  const auto gap_at = [&](const Comparand& a, const Comparand& b) {
    return gap_between((*a.at(replica).cells)[i], a.is_real, (*b.at(replica).cells)[i], b.is_real);
  };
  return std::ranges::any_of(tolerance.noise, [&](const NoiseSamples& noise_samples) {
    const Comparand& other = gap_at(noise_samples.exact, got) == 0 ? want : got;
    return std::ranges::any_of(noise_samples.copies, [&](const Comparand& copy) {
      const double left = gap_at(copy, other);
      return std::isfinite(left) && left <= (other.is_real ? kResolution * gap : 0);
    });
  });
}

}  // namespace

bool has_masks(const Comparand& side) {
  return std::ranges::any_of(side.replicas, [&](const Replica& replica) {
    return replica.cells && std::isfinite(MagnitudeClusters(*replica.cells, side.is_real).min_mask());
  });
}

Comparand without_masks(const Comparand& side, const Comparand& want) {
  Comparand result = side;
  for (size_t r = 0; r < side.replicas.size(); ++r) {
    const eval::Piece& wanted = want.at(r).cells;
    if (!wanted) continue;
    if (side.repeats(r) && want.repeats(r)) {
      result.replicas[r].cells = result.replicas[r - 1].cells;
      continue;
    }
    const double min_mask = MagnitudeClusters(*wanted, want.is_real).min_mask();
    eval::Cells cells = *side.replicas[r].cells;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (std::fabs(eval::real_of((*wanted)[i], want.is_real)) >= min_mask) cells[i] = {};
    }
    result.replicas[r].cells = eval::share(std::move(cells));
  }
  return result;
}

std::optional<Disagreement> disagreement(const Comparand& got, const Comparand& want, const Tolerance& tolerance) {
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    if (!same_shape(got.replicas[r], want.at(r))) return Disagreement{.shapes_differ = true, .replica = r};
  }
  return find_elements(got, want, tolerance,
                       [](ElementTolerances& tolerances, size_t /*replica*/, size_t i, double gap) {
                         return !tolerances.covers(i, gap);
                       });
}

bool is_resolved(const Comparand& got, const Comparand& want) {
  // A 64th of f32's roundoff.
  constexpr double kMaxDistance = 0x1p-30;
  return !disagreement(got, want, {.relative = kResolution, .typical = tight_in_f64().typical}) &&
         relative_error(distance(got, want), norm(want)) <= kMaxDistance;
}

std::optional<Unresolved> unresolved(const Comparand& got, const Comparand& want, const Tolerance& tolerance,
                                     double max_cancellation_noise) {
  const auto is_open = [&](const ElementTolerances& tolerances, size_t /*replica*/, size_t i, double gap) {
    if (!got.is_real && !want.is_real) return true;
    if (gap <= std::numeric_limits<double>::min() + kResolution * tolerances.size(i)) return false;
    return !(kNoisePerCancelledGap * gap <= tolerances.moved(i) && tolerances.moved(i) <= max_cancellation_noise);
  };
  const std::optional<Disagreement> open = find_elements(got, want, tolerance, is_open);
  if (!open) return std::nullopt;
  std::optional<Disagreement> not_ties = find_elements(
      got, want, tolerance, [&](const ElementTolerances& tolerances, size_t replica, size_t i, double gap) {
        return is_open(tolerances, replica, i, gap) && !is_near_tie(got, want, tolerance, replica, i, gap);
      });
  if (not_ties) return Unresolved{std::move(*not_ties)};
  const Comparand wanted = without_masks(want, want);
  if (relative_error(distance(without_masks(got, want), wanted), norm(wanted)) <= kMaxError) return std::nullopt;
  return Unresolved{.elements = *open, .are_near_ties = true};
}

}  // namespace spmdrun::verification
