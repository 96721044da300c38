#include "interpreter/script/parameters.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

namespace spmdrun::script {
namespace {

using Positions = std::vector<int64_t>;

// Random weights are all different, so each value says where in the whole tensor it belongs.
class ValueIndex {
 public:
  explicit ValueIndex(const LocalTensor& whole) {
    for (const eval::Cell cell : *whole.cells) {
      if (!std::isnan(cell.real)) sorted_.emplace_back(cell.real, sorted_.size());
    }
    is_usable_ = sorted_.size() == whole.cells->size();
    std::ranges::sort(sorted_);
  }

  // Nothing, unless each element but for padding is in exactly one place.
  std::optional<Positions> find(const LocalTensor& part) const {
    Positions positions;
    for (const eval::Cell cell : *part.cells) {
      const double margin = 0x1p-48 * std::fabs(cell.real);
      const auto first = std::ranges::lower_bound(sorted_, cell.real - margin, {}, &Entry::first);
      const auto last = std::ranges::upper_bound(sorted_, cell.real + margin, {}, &Entry::first);
      if (!is_usable_ || (last - first != 1 && (last != first || cell.real != 0))) return std::nullopt;
      positions.push_back(last == first ? kNone : first->second);
    }
    return positions;
  }

 private:
  using Entry = std::pair<double, int64_t>;
  std::vector<Entry> sorted_;
  bool is_usable_ = true;
};

class Pairer {
 public:
  Pairer(const Runs& runs, const Mesh& mesh) : runs_(runs), mesh_(mesh), wholes_(runs.one_device.parameters) {
    pairing_.parameters.resize(wholes_.size());
  }

  Pairing run() {
    const bool have_all = std::ranges::all_of(runs_.ranks, [&](const ProcessRecording& rank) {
      return rank.parameters.size() == wholes_.size() || rank.parameters.empty();
    });
    for (int rank = 0; rank < std::ssize(runs_.ranks); ++rank) {
      std::vector<int> wholes(runs_.ranks[rank].parameters.size());
      std::iota(wholes.begin(), wholes.end(), 0);
      if (!have_all || runs_.has_own_reference) wholes = pair_by_value(rank, have_all);
      for (int own = 0; own < std::ssize(wholes); ++own) {
        if (wholes[own] != kNone) pairing_.parameters[wholes[own]].shards.push_back({rank, own});
        if (wholes[own] == kNone && !pairing_.stray) pairing_.stray = {rank, own};
      }
    }
    for (size_t whole = 0; whole < wholes_.size(); ++whole) place(wholes_[whole], pairing_.parameters[whole]);
    return std::move(pairing_);
  }

 private:
  const Parameter& parameter_of(const Shard& shard) const {
    return runs_.ranks[shard.rank].parameters[shard.parameter];
  }
  LocalTensor initial_of(const Shard& shard) const { return runs_.ranks[shard.rank].load(parameter_of(shard).initial); }

  static LocalTensor first_gradient(const ProcessRecording& process, const Parameter& parameter) {
    const bool has_one = !parameter.updates.empty() && parameter.updates[0].gradient != kNone;
    return has_one ? process.load(parameter.updates[0].gradient) : LocalTensor();
  }

  // For a pipeline's stages and for ZeRO, where each rank's optimizer has only some of the parameters.
  std::vector<int> pair_by_value(int rank, bool may_go_by_order) const {
    const ProcessRecording& process = runs_.ranks[rank];
    const auto count = static_cast<int>(process.parameters.size());
    std::vector<LocalTensor> parts;
    parts.reserve(count);
    for (int own = 0; own < count; ++own) parts.push_back(initial_of({rank, own}));
    std::vector<std::vector<int>> candidates(count);
    for (int whole = 0; whole < std::ssize(wholes_); ++whole) {
      const LocalTensor tensor = runs_.one_device.load(wholes_[whole].initial);
      const ValueIndex index(tensor);
      for (int own = 0; own < count; ++own) {
        const auto is_held = [](int64_t position) { return position != kNone; };
        if (cause::are_close(parts[own], tensor) ||
            std::ranges::any_of(index.find(parts[own]).value_or(Positions()), is_held))
          candidates[own].push_back(whole);
      }
    }
    const auto has_name = [&](int own, int whole) {
      return process.values[process.parameters[own].initial].name ==
             runs_.one_device.values[wholes_[whole].initial].name;
    };
    std::vector<int> anchors;
    for (int own = 0; own < count; ++own) {
      if (candidates[own].size() == 1) anchors.push_back(own);
    }
    // Zeros and ones are told apart by their names or, if a stage numbers its layers anew, by their neighbours.
    const bool names_agree = std::ranges::all_of(anchors, [&](int own) { return has_name(own, candidates[own][0]); });
    std::vector<int> found(count, kNone);
    for (int own = 0; own < count; ++own) {
      const auto anchor = std::ranges::min_element(anchors, {}, [&](int each) { return std::abs(each - own); });
      const int expected = anchor == anchors.end() ? own : candidates[*anchor][0] + own - *anchor;
      const auto best = std::ranges::min_element(candidates[own], {}, [&](int whole) {
        return std::tuple(std::ranges::count(found, whole), !(names_agree && has_name(own, whole)),
                          std::abs(whole - expected));
      });
      found[own] = best != candidates[own].end() ? *best : may_go_by_order ? own : kNone;
    }
    return found;
  }

  void place(const Parameter& parameter, PairedParameter& paired) const {
    const LocalTensor whole = runs_.one_device.load(parameter.initial);
    std::vector<LocalTensor> parts;
    parts.reserve(paired.shards.size());
    for (const Shard& shard : paired.shards) parts.push_back(initial_of(shard));
    const auto place_each = [&](const auto& positions_of) {
      std::vector<Shard> shards = paired.shards;
      for (size_t i = 0; i < shards.size(); ++i) {
        shards[i].positions = positions_of(shards[i].rank, parts[i]);
        if (shards[i].positions.value_or(Positions()).size() != parts[i].cells->size()) return false;
      }
      paired.shards = std::move(shards);
      return true;
    };
    const auto as_marked = [&](int rank, const LocalTensor& /*part*/) {
      Positions positions;
      for (const auto& [marked_rank, stored] : parameter.positions) {
        const LocalTensor tensor = marked_rank == rank ? runs_.one_device.load(stored) : LocalTensor();
        for (size_t i = 0; tensor.cells && i < tensor.cells->size(); ++i)
          positions.push_back(static_cast<int64_t>((*tensor.cells)[i].real));
      }
      return positions;
    };
    if (!parameter.positions.empty() && place_each(as_marked)) return;
    if (std::ranges::all_of(parts, [&](const LocalTensor& part) { return part.shape == whole.shape; })) return;
    const ValueIndex index(whole);
    if (place_each([&](int /*rank*/, const LocalTensor& part) { return index.find(part); })) return;
    paired.fits = place_by_shape(parameter, whole, parts, paired.shards);
  }

  // Where the shards lie if those along `axes` are concatenated along `dim`, each being `runs` fused weights.
  std::optional<std::vector<Shard>> concatenated(const Shape& whole, const std::vector<LocalTensor>& parts,
                                                 std::vector<Shard> shards, size_t dim, AxisSet axes,
                                                 int64_t runs) const {
    const int64_t inner = row_major_strides(whole)[dim];
    for (size_t i = 0; i < shards.size(); ++i) {
      Shape others = parts[i].shape;
      if (others.size() != whole.size()) return std::nullopt;
      const int64_t length = std::exchange(others[dim], whole[dim]);
      int64_t offset = 0;
      int64_t total = 0;
      for (size_t j = 0; j < shards.size(); ++j) {
        if (mesh_.member(shards[j].rank, axes, 0) != mesh_.member(shards[i].rank, axes, 0)) continue;
        if (j == i) offset = total;
        total += parts[j].shape.size() == whole.size() ? parts[j].shape[dim] : 0;
      }
      // Padding may add entries, but a second copy would double them.
      const bool adds_up = runs == 1 ? total >= whole[dim] && total < 2 * whole[dim] : total == whole[dim];
      if (others != whole || !adds_up || length % runs != 0) return std::nullopt;
      Positions& positions = shards[i].positions.emplace();
      for (int64_t element = 0; element < std::ssize(*parts[i].cells); ++element) {
        const int64_t at = element / inner % length;
        const int64_t there = at / (length / runs) * (total / runs) + offset / runs + at % (length / runs);
        const int64_t outer = element / inner / length;
        positions.push_back(there < whole[dim] ? (outer * whole[dim] + there) * inner + element % inner : kNone);
      }
    }
    return shards;
  }

  // The sine squared of the angle between the shards and the whole, which a wrong factor does not change.
  static double misfit(const std::vector<Shard>& shards, const std::vector<LocalTensor>& parts,
                       const LocalTensor& whole) {
    double product = 0;
    double own = 0;
    double other = 0;
    for (size_t i = 0; whole.cells && i < shards.size(); ++i) {
      const Positions positions = shards[i].positions.value_or(Positions());
      for (size_t at = 0; parts[i].cells && at < std::min(positions.size(), parts[i].cells->size()); ++at) {
        if (positions[at] == kNone) continue;
        const double a = (*parts[i].cells)[at].real;
        const double b = whole.cells->at(positions[at]).real;
        product += a * b;
        own += a * a;
        other += b * b;
      }
    }
    return own * other > 0 ? 1 - product * product / (own * other) : 0;
  }

  // Constant weights, such as a bias of zeros, fit in many ways. Their first gradient shows which is meant.
  bool place_by_shape(const Parameter& parameter, const LocalTensor& whole, const std::vector<LocalTensor>& parts,
                      std::vector<Shard>& shards) const {
    constexpr int kMaxFused = 4;
    constexpr double kClearGain = 0x1p-30;
    const LocalTensor gradient = first_gradient(runs_.one_device, parameter);
    std::vector<LocalTensor> gradients;
    gradients.reserve(shards.size());
    for (const Shard& shard : shards) gradients.push_back(first_gradient(runs_.ranks[shard.rank], parameter_of(shard)));
    std::optional<double> best;
    for (int64_t runs = 1; runs <= kMaxFused; ++runs) {
      for (size_t dim = 0; dim < whole.shape.size(); ++dim) {
        for (AxisSet axes = 1; axes <= mesh_.all_axes(); ++axes) {
          std::optional<std::vector<Shard>> placed = concatenated(whole.shape, parts, shards, dim, axes, runs);
          if (!placed) continue;
          const double score = 2 * misfit(*placed, parts, whole) + misfit(*placed, gradients, gradient);
          if (best && !(score < *best - kClearGain)) continue;
          best = score;
          shards = std::move(*placed);
        }
      }
    }
    return best.has_value();
  }

  const Runs& runs_;
  const Mesh& mesh_;
  const std::vector<Parameter>& wholes_;
  Pairing pairing_;
};

}  // namespace

Pairing pair_parameters(const Runs& runs, const Mesh& mesh) { return Pairer(runs, mesh).run(); }

}  // namespace spmdrun::script
