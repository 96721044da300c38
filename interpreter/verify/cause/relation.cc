#include "interpreter/verify/cause/relation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <numeric>
#include <optional>
#include <set>

namespace spmdrun::cause {
namespace {

using eval::Cell;
using eval::Cells;
// By rank. Once an axis has been combined, only the ranks at index 0 along it have a tensor.
using RankTensors = std::vector<LocalTensor>;

// Far above f64's rounding, and a millionth of the 0.1% that verification has to show.
constexpr double kRelativeGap = 0x1p-30;
// An element that cancels keeps the rounding of its terms, for which the tensor's largest element stands.
constexpr double kCancelledGap = 0x1p-40;
// Larger magnitudes may be masks, which say nothing of the other elements' rounding.
constexpr double kMaxOrdinary = 8192;
// Every subset of the axes is tried.
constexpr int kMaxRelatedAxes = 8;
constexpr int64_t kMaxBlocks = 4096;

// The largest magnitude that is not a mask's, if there is one, and else the largest finite one.
size_t largest_element(const Cells& cells) {
  const auto key = [](Cell cell) {
    const double size = std::isfinite(cell.real) ? std::fabs(cell.real) : 0;
    return std::pair(size > 0 && size < kMaxOrdinary, size);
  };
  return std::ranges::max_element(cells, {}, key) - cells.begin();
}

bool is_near(double got, double want, double floor = 0) {
  if (!std::isfinite(got) || !std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
  return std::fabs(got - want) <= kRelativeGap * std::fabs(want) + floor;
}

bool is_multiple(const Cells& got, const Cells& want, double factor) {
  if (got.size() != want.size()) return false;
  if (got.empty()) return true;
  const double largest = want[largest_element(want)].real;
  const double floor = std::isfinite(largest) ? kCancelledGap * std::fabs(factor * largest) : 0;
  return std::ranges::equal(got, want, [&](Cell a, Cell b) { return is_near(a.real, factor * b.real, floor); });
}

bool is_negligible(const LocalTensor& tensor) {
  return !tensor.cells || std::ranges::all_of(*tensor.cells, [](Cell cell) { return std::fabs(cell.real) < 0x1p-44; });
}

bool has_one_value(const RankTensors& ranks) {
  std::optional<double> first;
  for (const LocalTensor& tensor : ranks) {
    if (!tensor.cells || tensor.cells->empty()) continue;
    if (!first) first = tensor.cells->front().real;
    if (!std::ranges::all_of(*tensor.cells, [&](Cell cell) { return is_near(cell.real, *first); })) return false;
  }
  return true;
}

Box whole_box(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

Cells block_of(const LocalTensor& tensor, const Shape& corner, const Shape& shape) {
  return eval::collect(*tensor.cells, eval::path_within(whole_box(tensor.shape), corner), shape);
}

std::optional<LocalTensor> concatenated(const RankTensors& group, size_t dim) {
  Shape shape = group[0].shape;
  if (dim >= shape.size()) return std::nullopt;
  shape[dim] = 0;
  for (const LocalTensor& part : group) {
    Shape others = part.shape;
    if (others.size() == shape.size()) others[dim] = shape[dim];
    if (others != shape) return std::nullopt;
    shape[dim] += part.shape[dim];
  }
  Cells cells(element_count(shape));
  Shape offset(shape.size(), 0);
  for (const LocalTensor& part : group) {
    eval::copy_overlap(*part.cells, {offset, part.shape}, cells, whole_box(shape));
    offset[dim] += part.shape[dim];
  }
  return LocalTensor{shape, eval::share(std::move(cells))};
}

// Takes one of `runs` equal runs of each tensor's elements in turn.
std::optional<LocalTensor> interleaved(RankTensors group, int64_t runs) {
  for (LocalTensor& part : group) {
    if (std::ssize(*part.cells) % runs != 0) return std::nullopt;
    part.shape = {runs, std::ssize(*part.cells) / runs};
  }
  return concatenated(group, 1);
}

std::optional<LocalTensor> reduced(const RankTensors& group, ReduceOp op) {
  const eval::Fold fold{op, DType::kF64};
  Cells total(group[0].cells->size(), fold.identity());
  for (const LocalTensor& term : group) {
    if (term.shape != group[0].shape) return std::nullopt;
    for (size_t i = 0; i < total.size(); ++i) fold.add(total[i], (*term.cells)[i]);
  }
  return LocalTensor{group[0].shape, eval::share(std::move(total))};
}

// Zeros may be padding, and NaN has no place in the order.
Cells sorted_without_zeros(const RankTensors& ranks) {
  std::vector<Cell> kept;
  for (const LocalTensor& tensor : ranks) {
    if (!tensor.cells) continue;
    std::ranges::copy_if(*tensor.cells, std::back_inserter(kept), [](Cell cell) { return std::fabs(cell.real) > 0; });
  }
  std::ranges::sort(kept, {}, [](Cell cell) { return cell.real; });
  return {kept.begin(), kept.end()};
}

// A quick test before the elements are compared: sums that no order of the elements changes, and no padding with zeros.
// Masks would swamp them, and are left out.
struct Moments {
  double sum = 0;
  double magnitudes = 0;
  double squares = 0;

  void add(const LocalTensor& tensor) {
    if (!tensor.cells) return;
    for (const Cell cell : *tensor.cells) {
      if (!(std::fabs(cell.real) < kMaxOrdinary)) continue;
      sum += cell.real;
      magnitudes += std::fabs(cell.real);
      squares += cell.real * cell.real;
    }
  }
};

// Tries each set of axes as the one along which the ranks hold different parts, and each reduction along the others.
class RelationSearch {
 public:
  RelationSearch(const Mesh& mesh, const RankTensors& ranks, const LocalTensor& want, Extremes extremes)
      : mesh_(mesh), ranks_(ranks), want_(want), extremes_(extremes) {
    for (const int axis : axes_in(mesh.all_axes())) {
      if (mesh.size(axis) == 1) continue;
      axes_ |= only_axis(axis);
      if (is_copied_along(axis)) copies_ |= only_axis(axis);
    }
  }

  Relation run(LocalTensor* whole) {
    if (std::popcount(axes_) > kMaxRelatedAxes) return {};
    found_.dims.resize(mesh_.axis_count());
    if (is_negligible(want_) && std::ranges::all_of(ranks_, is_negligible)) {
      found_.kind = Relation::kZero;
    } else if (!try_each_reduction(&RelationSearch::try_placed) &&
               !try_each_reduction(&RelationSearch::try_interleaved) && !try_blocks() && !try_offsets() &&
               !try_each_reduction(&RelationSearch::try_rearranged)) {
      found_ = {Relation::kNone};
    }
    const auto has_wanted_shape = [&](const LocalTensor& tensor) {
      return !tensor.cells || tensor.shape == want_.shape;
    };
    found_.is_replicated = copies_ == axes_ && std::ranges::all_of(ranks_, has_wanted_shape);
    found_.unequal = axes_ & ~copies_;
    found_.is_uneven = std::ranges::any_of(ranks_, [&](const LocalTensor& tensor) {
      return tensor.cells && ranks_[0].cells && tensor.shape != ranks_[0].shape;
    });
    found_.is_constant = has_one_value(ranks_);
    if (whole != nullptr) *whole = whole_;
    return found_;
  }

 private:
  RankTensors holders(const RankTensors& ranks, int rank, int axis) const {
    RankTensors group;
    for (const int member : mesh_.group(rank, only_axis(axis))) {
      if (ranks[member].cells) group.push_back(ranks[member]);
    }
    return group;
  }

  bool is_copied_along(int axis) const {
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      if (mesh_.index(rank, axis) != 0) continue;
      const RankTensors group = holders(ranks_, rank, axis);
      if (!std::ranges::all_of(group, [&](const LocalTensor& tensor) { return are_close(tensor, group[0]); }))
        return false;
    }
    return true;
  }

  // Gives each group along `axis` to `combine`, which may find that the shapes do not fit.
  template <class Combine>
  std::optional<RankTensors> combined(const RankTensors& ranks, int axis, const Combine& combine) const {
    RankTensors result(ranks.size());
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      if (mesh_.index(rank, axis) != 0) continue;
      const RankTensors group = holders(ranks, rank, axis);
      if (group.empty()) continue;
      std::optional<LocalTensor> tensor = combine(group);
      if (!tensor) return std::nullopt;
      result[rank] = std::move(*tensor);
    }
    return result;
  }

  std::optional<RankTensors> first_along(AxisSet axes, std::optional<RankTensors> ranks) const {
    for (const int axis : axes_in(axes)) {
      if (ranks) ranks = combined(*ranks, axis, [](const RankTensors& group) { return std::optional(group[0]); });
    }
    return ranks;
  }

  // Padding may add elements, but a second copy would double them.
  bool has_enough_elements(AxisSet parts) const {
    int64_t count = 0;
    for (const LocalTensor& part : first_along(axes_ & ~parts, ranks_).value_or(RankTensors()))
      count += part.cells ? std::ssize(*part.cells) : 0;
    return count >= std::ssize(*want_.cells) && count < 2 * std::ssize(*want_.cells);
  }

  bool try_each_reduction(bool (RelationSearch::*try_parts)(const RankTensors&, AxisSet)) {
    // Enough to try a few dozen ways with a large tensor, and all ways with a small one.
    elements_left_ = std::max<int64_t>(1 << 20, 32 * std::ssize(*want_.cells));
    // Subsets of the axes, from the empty one up.
    for (AxisSet parts = 0;; parts = (parts - axes_) & axes_) {
      found_.parts = parts;
      found_.terms = axes_ & ~parts & ~copies_;
      // Where all terms but one are zero, as with a flag, their sum is their maximum too.
      for (const ReduceOp op : {ReduceOp::kMax, ReduceOp::kMin, ReduceOp::kSum}) {
        if (op != ReduceOp::kSum && (found_.terms == 0 || extremes_ == Extremes::kNotTaken)) continue;
        if (!has_enough_elements(parts)) break;
        found_.op = op;
        std::optional<RankTensors> ranks = first_along(copies_ & ~parts, ranks_);
        for (const int axis : axes_in(found_.terms)) {
          if (ranks) ranks = combined(*ranks, axis, [&](const RankTensors& group) { return reduced(group, op); });
        }
        if (ranks && (this->*try_parts)(*ranks, parts)) return true;
      }
      if (parts == axes_) return false;
    }
  }

  // A group's size, its square, or the reciprocal of one of those.
  std::optional<double> as_group_factor(double ratio) const {
    for (AxisSet axes = 0;; axes = (axes - axes_) & axes_) {
      for (const int power : {1, -1, 2, -2}) {
        if (const double factor = std::pow(mesh_.group_size(axes), power); is_near(ratio, factor)) return factor;
      }
      if (axes == axes_) return std::nullopt;
    }
  }

  bool matches(const eval::Piece& got, Relation::Kind kind) {
    const Cells& want = *want_.cells;
    if (got->size() != want.size()) return false;
    const LocalTensor whole{want_.shape, got};
    const size_t largest = largest_element(want);
    const bool is_zero = is_negligible(want_);
    const bool has_scale = !is_zero && want[largest].real != 0 && std::isfinite(want[largest].real);
    const std::optional<double> factor = has_scale ? as_group_factor((*got)[largest].real / want[largest].real) : 1;
    if (!factor || !(is_zero ? is_negligible(whole) : is_multiple(*got, want, *factor))) return false;
    found_.kind = kind;
    found_.factor = *factor;
    whole_ = whole;
    return true;
  }

  // The axes are tried in every order, since either of two may cut the blocks of the other.
  template <class Join>
  bool try_each_axis(AxisSet parts, const Join& join) {
    std::vector<int> axes = axes_in(parts);
    std::ranges::reverse(axes);
    return std::ranges::any_of(axes, [&](int axis) { return join(axis, parts & ~only_axis(axis)); });
  }

  bool can_join_again() { return (elements_left_ -= std::ssize(*want_.cells)) >= 0; }

  bool try_placed(const RankTensors& ranks, AxisSet parts) {
    if (parts == 0) {
      const LocalTensor& got = ranks[0];
      if (!got.cells || !std::ranges::equal(got.shape, want_.shape, std::greater_equal())) return false;
      const bool is_padded = got.shape != want_.shape;
      if (!matches(is_padded ? eval::share(block_of(got, Shape(got.shape.size(), 0), want_.shape)) : got.cells,
                   Relation::kPlaced))
        return false;
      found_.is_padded = is_padded;
      return true;
    }
    const LocalTensor& first = *std::ranges::find_if(ranks, [](const LocalTensor& part) { return bool(part.cells); });
    if (first.shape.size() != want_.shape.size()) return false;
    // Some axis has to cut the first dimension that is too short. If none is, the other shards are empty or padding.
    size_t begin = std::ranges::mismatch(first.shape, want_.shape, std::greater_equal()).in1 - first.shape.begin();
    const size_t end = std::min(begin + 1, first.shape.size());
    if (begin == end) begin = 0;
    return try_each_axis(parts, [&](int axis, AxisSet rest) {
      for (size_t dim = begin; dim < end && can_join_again(); ++dim) {
        found_.dims[axis] = static_cast<int>(dim);
        const auto joined = combined(ranks, axis, [&](const RankTensors& group) { return concatenated(group, dim); });
        if (joined && try_placed(*joined, rest)) return true;
      }
      return false;
    });
  }

  // The factor, if the parts have one device's elements times that, as far as their moments show.
  std::optional<double> factor_of_moments(const RankTensors& ranks) const {
    Moments got;
    Moments want;
    for (const LocalTensor& part : ranks) got.add(part);
    want.add(want_);
    const std::optional<double> factor =
        got.magnitudes == want.magnitudes ? 1 : as_group_factor(got.magnitudes / want.magnitudes);
    const bool agree = factor && is_near(got.squares, *factor * *factor * want.squares) &&
                       is_near(got.sum, *factor * want.sum, kRelativeGap * got.magnitudes);
    return agree ? factor : std::nullopt;
  }

  bool try_interleaved(const RankTensors& ranks, AxisSet parts) {
    if (parts == 0) return ranks[0].cells && matches(ranks[0].cells, Relation::kInterleaved);
    if (parts == found_.parts && !factor_of_moments(ranks)) return false;
    int64_t common = 0;
    for (const LocalTensor& part : ranks) common = std::gcd(common, part.cells ? std::ssize(*part.cells) : 0);
    return try_each_axis(parts, [&](int axis, AxisSet rest) {
      for (int64_t runs = 1; runs <= common; ++runs) {
        if (common % runs != 0) continue;
        if (!can_join_again()) return false;
        const auto joined = combined(ranks, axis, [&](const RankTensors& group) { return interleaved(group, runs); });
        if (joined && try_interleaved(*joined, rest)) return true;
      }
      return false;
    });
  }

  bool try_rearranged(const RankTensors& ranks, AxisSet /*parts*/) {
    const std::optional<double> factor = factor_of_moments(ranks);
    if (!factor) return false;
    Cells wanted = sorted_without_zeros({want_});
    if (!is_multiple(sorted_without_zeros(ranks), wanted, *factor)) return false;
    // A few values that repeat, as in a mask or in one-hot labels, are often the same set by chance.
    constexpr int kMinDistinctValues = 3;
    const auto are_equal = [](Cell a, Cell b) { return a.real == b.real; };
    if (std::unique(wanted.begin(), wanted.end(), are_equal) - wanted.begin() < kMinDistinctValues) return false;
    found_.kind = Relation::kRearranged;
    found_.factor = *factor;
    return true;
  }

  bool try_offsets() {
    const Cells& want = *want_.cells;
    const auto is_offset = [&](const LocalTensor& tensor) {
      if (!tensor.cells || tensor.shape != want_.shape) return false;
      const double offset = want[0].real - tensor.cells->front().real;
      return std::ranges::equal(*tensor.cells, want, [&](Cell a, Cell b) {
        return b.real == std::round(b.real) && a.real + offset == b.real;
      });
    };
    if (copies_ == axes_ || has_one_value({want_}) || !std::ranges::all_of(ranks_, is_offset)) return false;
    found_ = {Relation::kOffset};
    return true;
  }

  // The corners of the blocks of this shape that tile one device's tensor; none if they are not several.
  std::vector<Shape> corners_of_blocks(const Shape& block) const {
    const auto divides = [](int64_t part, int64_t all) { return part > 0 && all % part == 0; };
    if (block == want_.shape || !std::ranges::equal(block, want_.shape, divides) ||
        std::ssize(*want_.cells) > kMaxBlocks * element_count(block))
      return {};
    std::vector<Shape> corners = {{}};
    for (size_t dim = 0; dim < block.size(); ++dim) {
      std::vector<Shape> longer;
      for (const Shape& corner : corners) {
        for (int64_t at = 0; at < want_.shape[dim]; at += block[dim]) longer.emplace_back(corner).push_back(at);
      }
      corners = std::move(longer);
    }
    return corners;
  }

  bool try_blocks() {
    const Shape& block = ranks_[0].shape;
    const std::vector<Shape> corners = ranks_[0].cells ? corners_of_blocks(block) : std::vector<Shape>();
    if (corners.empty()) return false;
    std::set<Shape> held;
    for (const LocalTensor& tensor : ranks_) {
      if (!tensor.cells || tensor.shape != block) return false;
      bool is_block = false;
      const double floor = kCancelledGap * kMaxOrdinary;
      for (const Shape& corner : corners) {
        const Cell start = (*want_.cells)[eval::path_within(whole_box(want_.shape), corner).start];
        if (!is_near(tensor.cells->front().real, start.real, floor) ||
            !is_multiple(*tensor.cells, block_of(want_, corner, block), 1))
          continue;
        is_block = true;
        held.insert(corner);
      }
      if (!is_block) return false;
    }
    // Ranks that all start from 0, as with an `arange` that lacks their offset, only seem to hold blocks.
    for (size_t dim = 0; dim < block.size(); ++dim) {
      std::set<int64_t> starts;
      for (const Shape& corner : held) starts.insert(corner[dim]);
      if (std::ssize(starts) * block[dim] != want_.shape[dim]) return false;
    }
    found_ = {.kind = held.size() == corners.size() ? Relation::kAllBlocks : Relation::kSomeBlocks,
              .parts = axes_ & ~copies_};
    return true;
  }

  const Mesh& mesh_;
  const RankTensors& ranks_;
  const LocalTensor& want_;
  Extremes extremes_;
  AxisSet axes_ = 0;    // those with several ranks
  AxisSet copies_ = 0;  // those along which the ranks hold equal tensors
  int64_t elements_left_ = 0;
  Relation found_;
  LocalTensor whole_;
};

}  // namespace

bool are_close(const LocalTensor& got, const LocalTensor& want) {
  if (!got.cells || !want.cells || got.shape != want.shape) return false;
  return got.cells == want.cells || is_multiple(*got.cells, *want.cells, 1) ||
         (is_negligible(got) && is_negligible(want));
}

Relation relate(const Mesh& mesh, const std::vector<LocalTensor>& ranks, const LocalTensor& one_device,
                Extremes extremes, LocalTensor* whole) {
  return RelationSearch(mesh, ranks, one_device, extremes).run(whole);
}

}  // namespace spmdrun::cause
