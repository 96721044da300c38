#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "placement/mesh.h"

namespace spmdrun {

// Something that may differ between ranks. It holds one entry for each index along the axes that it depends on, and
// copies share them, so its cost does not grow with the rest of the mesh.
template <class T>
class PerRank {
 public:
  PerRank() = default;
  PerRank(T value) : uniform_(value) {}  // NOLINT(google-explicit-constructor): most are the same on every rank

  // `entry` is called with one rank for each index along `axes`.
  template <class Entry>
  static PerRank tabulate(const Mesh& mesh, AxisSet axes, const Entry& entry) {
    if (axes == 0) return PerRank(entry(0));
    auto table = std::make_shared<Table>();
    table->axes = axes;
    for (const int axis : axes_in(axes)) table->digits.push_back({mesh.stride(axis), mesh.size(axis)});
    const int count = mesh.group_size(axes);
    table->entries.reserve(count);
    for (int i = 0; i < count; ++i) table->entries.push_back(entry(mesh.member(0, axes, i)));
    PerRank result;
    result.table_ = std::move(table);
    return result;
  }

  const T& at(int rank) const {
    if (!table_) return uniform_;
    int position = 0;
    for (const Digit& digit : table_->digits) position = position * digit.size + rank / digit.stride % digit.size;
    return table_->entries[position];
  }

  AxisSet axes() const { return table_ ? table_->axes : 0; }

  // Copies of one table return the same address.
  std::span<const T> entries() const { return table_ ? std::span<const T>(table_->entries) : std::span(&uniform_, 1); }

  // -1 if there is none.
  int first_rank_with(const T& value) const {
    auto position = static_cast<int>(std::ranges::find(entries(), value) - entries().begin());
    if (position == std::ssize(entries())) return -1;
    int rank = 0;
    for (size_t i = table_ ? table_->digits.size() : 0; i-- > 0; position /= table_->digits[i].size)
      rank += position % table_->digits[i].size * table_->digits[i].stride;
    return rank;
  }

  bool same_everywhere() const { return std::ranges::count(entries(), at(0)) == std::ssize(entries()); }

  bool equals(const Mesh& mesh, const PerRank& other) const {
    if (table_ && table_ == other.table_) return true;
    const AxisSet both = axes() | other.axes();
    for (int i = 0, count = mesh.group_size(both); i < count; ++i) {
      const int rank = mesh.member(0, both, i);
      if (!(at(rank) == other.at(rank))) return false;
    }
    return true;
  }

  // What index `index` along `axis` has, for all of that axis.
  PerRank fixed(const Mesh& mesh, int axis, int index) const {
    if (!has_axis(axes(), axis)) return *this;
    return tabulate(mesh, axes() & ~only_axis(axis), [&](int rank) { return at(mesh.with_index(rank, axis, index)); });
  }

  // Without the axes along which nothing changes.
  PerRank simplified(const Mesh& mesh) const {
    PerRank result = *this;
    for (const int axis : axes_in(axes())) {
      PerRank without = result.fixed(mesh, axis, 0);
      if (without.equals(mesh, result)) result = std::move(without);
    }
    return result;
  }

 private:
  struct Digit {
    int stride;
    int size;
  };
  struct Table {
    AxisSet axes = 0;
    std::vector<Digit> digits;
    std::vector<T> entries;
  };

  T uniform_{};
  std::shared_ptr<const Table> table_;
};

// A size or an offset.
using Extent = PerRank<int64_t>;

template <class Combine>
Extent combine(const Mesh& mesh, const Extent& a, const Extent& b, const Combine& how) {
  return Extent::tabulate(mesh, a.axes() | b.axes(), [&](int rank) { return how(a.at(rank), b.at(rank)); })
      .simplified(mesh);
}

}  // namespace spmdrun
