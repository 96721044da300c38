#include "placement/mesh.h"

#include <algorithm>
#include <utility>

namespace spmdrun {

std::vector<int> axes_in(AxisSet axes) {
  std::vector<int> list;
  for (int axis = 0; (axes >> axis) != 0; ++axis) {
    if (has_axis(axes, axis)) list.push_back(axis);
  }
  return list;
}

Mesh::Mesh(std::vector<MeshAxis> axes) : axes_(std::move(axes)), strides_(axes_.size()) {
  for (int axis = axis_count() - 1; axis >= 0; --axis) {
    strides_[axis] = ranks_;
    ranks_ *= size(axis);
  }
}

std::optional<int> Mesh::find(std::string_view name) const {
  const auto found = std::ranges::find(axes_, name, &MeshAxis::name);
  return found == axes_.end() ? std::nullopt : std::optional(static_cast<int>(found - axes_.begin()));
}

int Mesh::group_size(AxisSet axes) const {
  int count = 1;
  for (int axis = 0; axis < axis_count(); ++axis) {
    if (has_axis(axes, axis)) count *= size(axis);
  }
  return count;
}

int Mesh::index_in_group(int rank, AxisSet axes) const {
  int position = 0;
  for (int axis = 0; axis < axis_count(); ++axis) {
    if (has_axis(axes, axis)) position = position * size(axis) + index(rank, axis);
  }
  return position;
}

int Mesh::member(int rank, AxisSet axes, int index) const {
  for (int axis = axis_count() - 1; axis >= 0; --axis) {
    if (!has_axis(axes, axis)) continue;
    rank = with_index(rank, axis, index % size(axis));
    index /= size(axis);
  }
  return rank;
}

std::vector<int> Mesh::group(int rank, AxisSet axes) const {
  std::vector<int> members(group_size(axes));
  for (size_t i = 0; i < members.size(); ++i) members[i] = member(rank, axes, static_cast<int>(i));
  return members;
}

std::string Mesh::to_string() const {
  if (axis_count() == 1 && name(0) == "world") return std::to_string(ranks_);
  std::string text;
  for (const MeshAxis& axis : axes_) text += (text.empty() ? "" : ",") + axis.name + "=" + std::to_string(axis.size);
  return text;
}

}  // namespace spmdrun
