#include "placement/rank_set.h"

#include <algorithm>

namespace spmdrun {

RankSet RankSet::of(const Mesh& mesh, AxisSet axes, const std::vector<int>& ranks) {
  std::vector<bool> is_listed(mesh.group_size(axes));
  for (const int rank : ranks) is_listed[mesh.index_in_group(rank, axes)] = true;
  return where(mesh, axes, [&](int rank) -> bool { return is_listed[mesh.index_in_group(rank, axes)]; });
}

int RankSet::count(const Mesh& mesh) const {
  return static_cast<int>(std::ranges::count(members_.entries(), 1)) * mesh.group_size(mesh.all_axes() & ~axes());
}

std::vector<int> RankSet::members(const Mesh& mesh, AxisSet axes) const {
  std::vector<int> ranks = mesh.group(0, axes);
  std::erase_if(ranks, [&](int rank) { return !contains(rank); });
  return ranks;
}

RankSet RankSet::intersection(const Mesh& mesh, const RankSet& other) const {
  if (other.is_all() || empty() || *this == other) return *this;
  if (is_all() || other.empty()) return other;
  return where(mesh, axes() | other.axes(), [&](int rank) { return contains(rank) && other.contains(rank); });
}

RankSet RankSet::united(const Mesh& mesh, const RankSet& other) const {
  if (is_all() || other.empty() || *this == other) return *this;
  if (other.is_all() || empty()) return other;
  return where(mesh, axes() | other.axes(), [&](int rank) { return contains(rank) || other.contains(rank); });
}

RankSet RankSet::without(const Mesh& mesh, const RankSet& other) const {
  if (other.is_all() || *this == other) return none();
  return where(mesh, axes() | other.axes(), [&](int rank) { return contains(rank) && !other.contains(rank); });
}

// A table has no axis that it could do without, so equal sets have equal tables.
std::strong_ordering RankSet::operator<=>(const RankSet& other) const {
  if (first_ != other.first_) return first_ <=> other.first_;
  if (axes() != other.axes()) return axes() <=> other.axes();
  const auto own = members_.entries();
  const auto others = other.members_.entries();
  if (own.data() == others.data()) return std::strong_ordering::equal;
  return std::lexicographical_compare_three_way(own.begin(), own.end(), others.begin(), others.end());
}

std::string RankSet::to_string(const Mesh& mesh) const {
  constexpr int kMaxRuns = 4;
  const int total = count(mesh);
  std::string text = total == 1 ? "rank " : "ranks ";
  int shown = 0;
  for (int runs = 0, rank = first_; shown < total; ++runs) {
    if (runs == kMaxRuns && axes_in(axes()).size() == 1 && mesh.axis_count() > 1) {
      const int axis = axes_in(axes())[0];
      const Mesh line({mesh.axes()[axis]});
      const std::string indices =
          where(line, 1, [&](int index) { return contains(index * mesh.stride(axis)); }).to_string(line);
      return "ranks with " + mesh.name(axis) + "=" + indices.substr(indices.find(' ') + 1);
    }
    if (runs == kMaxRuns) return text + " and " + std::to_string(total - shown) + " more";
    while (!contains(rank)) ++rank;
    const int start = rank;
    while (rank < mesh.ranks() && contains(rank)) ++rank;
    text += (runs > 0 ? ", " : "") + std::to_string(start) + (rank - start > 1 ? "-" + std::to_string(rank - 1) : "");
    shown += rank - start;
  }
  return text;
}

Extent positions_among(const Mesh& mesh, const std::vector<RankSet>& sets) {
  AxisSet axes = 0;
  for (const RankSet& ranks : sets) axes |= ranks.axes();
  const std::vector<int> all = mesh.group(0, axes);
  std::vector<int64_t> positions(all.size(), -1);
  for (int64_t position = 0; position < std::ssize(sets); ++position) {
    for (size_t i = 0; i < all.size(); ++i) {
      if (sets[position].contains(all[i])) positions[i] = position;
    }
  }
  return Extent::tabulate(mesh, axes, [&](int rank) { return positions[mesh.index_in_group(rank, axes)]; })
      .simplified(mesh);
}

}  // namespace spmdrun
