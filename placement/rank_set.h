#pragma once

#include <compare>
#include <string>
#include <vector>

#include "placement/per_rank.h"

namespace spmdrun {

// Some of a mesh's ranks; all of them by default. Its cost grows only with the axes along which membership changes.
class RankSet {
 public:
  RankSet() = default;
  static RankSet none() { return RankSet(Extent(0)); }
  // `test` is called with one rank for each index along `axes`.
  template <class Test>
  static RankSet where(const Mesh& mesh, AxisSet axes, const Test& test) {
    return RankSet(Extent::tabulate(mesh, axes, [&](int rank) { return test(rank) ? 1 : 0; }).simplified(mesh));
  }
  // The ranks that have the indices of one of `ranks` along `axes`.
  static RankSet of(const Mesh& mesh, AxisSet axes, const std::vector<int>& ranks);

  bool contains(int rank) const { return members_.at(rank) != 0; }
  // Along the other axes, a group is inside the set or outside it.
  AxisSet axes() const { return members_.axes(); }
  bool is_all() const { return axes() == 0 && !empty(); }
  bool empty() const { return first_ < 0; }
  int first() const { return first_; }
  int count(const Mesh& mesh) const;
  // 1 for a member, and otherwise 0.
  const Extent& table() const { return members_; }
  // The members whose indices are 0 outside `axes`.
  std::vector<int> members(const Mesh& mesh, AxisSet axes) const;

  RankSet intersection(const Mesh& mesh, const RankSet& other) const;
  RankSet united(const Mesh& mesh, const RankSet& other) const;
  RankSet without(const Mesh& mesh, const RankSet& other) const;
  bool includes(const Mesh& mesh, const RankSet& other) const { return intersection(mesh, other) == other; }

  // `values` as the members have them. Every other rank takes a member's, the same one in each table, so whatever
  // holds of the members' entries holds of all.
  template <class T>
  PerRank<T> project(const Mesh& mesh, const PerRank<T>& values) const {
    if ((values.axes() & axes()) == 0) return values;
    const int model = mesh.index_in_group(first_, axes());
    const auto entry = [&](int rank) { return values.at(contains(rank) ? rank : mesh.member(rank, axes(), model)); };
    return PerRank<T>::tabulate(mesh, values.axes() | axes(), entry).simplified(mesh);
  }

  std::strong_ordering operator<=>(const RankSet& other) const;
  bool operator==(const RankSet& other) const { return std::is_eq(*this <=> other); }

  // "rank 2", or "ranks 0-3, 8". A long list is "ranks with pp=1", or ends with how many more there are.
  std::string to_string(const Mesh& mesh) const;

 private:
  explicit RankSet(Extent members) : members_(std::move(members)), first_(members_.first_rank_with(1)) {}

  Extent members_ = 1;
  int first_ = 0;
};

// For each rank, the position of the set that it is in, or -1. The sets are disjoint.
Extent positions_among(const Mesh& mesh, const std::vector<RankSet>& sets);

}  // namespace spmdrun
