// How a collective's operand and result lie in its group.
#pragma once

#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

// For each mesh axis, the one index that holds a value, or kEveryIndex.
using Holders = std::vector<int>;
constexpr int kEveryIndex = -1;

// Only along `axes`.
Holders holders_of(const Layout& layout, AxisSet axes = ~AxisSet{0});
bool is_among(const Holders& holders, const Mesh& mesh, int rank);

// Whether each member gets its own part of a rank's operand, and gives its own part of a rank's result.
constexpr bool splits_operand(CollectiveKind kind) {
  return kind == CollectiveKind::kScatter || kind == CollectiveKind::kReduceScatter ||
         kind == CollectiveKind::kAllToAll;
}
constexpr bool joins_result(CollectiveKind kind) {
  return kind == CollectiveKind::kGather || kind == CollectiveKind::kAllGather || kind == CollectiveKind::kAllToAll;
}

// In a group of one rank, only these two do anything.
inline bool is_identity(const op::Collective& collective, const Mesh& mesh) {
  return mesh.group_size(collective.axes) == 1 && collective.kind != CollectiveKind::kShift &&
         collective.kind != CollectiveKind::kRaggedAllToAll;
}

// The collective's axes, without those along which every rank has the operand already.
AxisSet crossed_axes(const op::Collective& collective, const Layout& operand);

// Whether in each dimension one layout is the other, or the other cut further along `axes`. Then where a member's
// part lies within a rank's piece follows from the sizes alone.
bool is_nested(const Mesh& mesh, const Layout& a, const Layout& b, AxisSet axes);

}  // namespace spmdrun
