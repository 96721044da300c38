#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spmdrun {

// One bit for each mesh axis.
using AxisSet = uint32_t;
constexpr int kMaxAxes = 31;
constexpr AxisSet only_axis(int axis) { return AxisSet{1} << axis; }
constexpr bool has_axis(AxisSet axes, int axis) { return (axes & only_axis(axis)) != 0; }
std::vector<int> axes_in(AxisSet axes);

struct MeshAxis {
  std::string name;
  int size = 1;
};

// Ranks count row-major. A group is the ranks that differ only along some axes, and counts the same way.
class Mesh {
 public:
  Mesh() = default;
  explicit Mesh(std::vector<MeshAxis> axes);

  int ranks() const { return ranks_; }
  int axis_count() const { return static_cast<int>(axes_.size()); }
  const std::vector<MeshAxis>& axes() const { return axes_; }
  AxisSet all_axes() const { return only_axis(axis_count()) - 1; }
  const std::string& name(int axis) const { return axes_[axis].name; }
  int size(int axis) const { return axes_[axis].size; }
  int stride(int axis) const { return strides_[axis]; }
  std::optional<int> find(std::string_view name) const;

  int index(int rank, int axis) const { return rank / strides_[axis] % axes_[axis].size; }
  int with_index(int rank, int axis, int wanted) const { return rank + (wanted - index(rank, axis)) * strides_[axis]; }

  int group_size(AxisSet axes) const;
  int index_in_group(int rank, AxisSet axes) const;
  // The rank at `index` in the group of `rank`.
  int member(int rank, AxisSet axes, int index) const;
  std::vector<int> group(int rank, AxisSet axes) const;

  // "dp=2,tp=4", or "4" for the one unnamed axis.
  std::string to_string() const;

 private:
  std::vector<MeshAxis> axes_;
  std::vector<int> strides_;
  int ranks_ = 1;
};

}  // namespace spmdrun
