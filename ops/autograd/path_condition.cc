#include "ops/autograd/path_condition.h"

#include <algorithm>
#include <optional>

#include "ops/primitives/primitives.h"

namespace spmdrun {

PathCondition PathCondition::after(ValueId condition, bool holds) const {
  PathCondition result;
  result.paths_.clear();
  for (Path path : paths_) {
    if (path.contains({condition, !holds})) continue;
    path.emplace(condition, holds);
    result.paths_.insert(std::move(path));
  }
  return result;
}

PathCondition PathCondition::or_else(const PathCondition& other) const {
  // A value with more ways to the loss counts as always reached, which bounds the work.
  constexpr size_t kMaxPaths = 32;
  PathCondition result = *this;
  std::set<Path>& paths = result.paths_;
  for (std::vector<Path> pending(other.paths_.begin(), other.paths_.end()); !pending.empty();) {
    const Path path = std::move(pending.back());
    pending.pop_back();
    if (std::ranges::any_of(paths, [&](const Path& known) { return std::ranges::includes(path, known); })) continue;
    std::erase_if(paths, [&](const Path& known) { return std::ranges::includes(known, path); });
    // Both sides of one choice leave the rest of the path.
    for (const auto& [condition, holds] : path) {
      for (const Path& known : paths) {
        if (!known.contains({condition, !holds})) continue;
        Path rest = path;
        rest.insert(known.begin(), known.end());
        rest.erase({condition, true});
        rest.erase({condition, false});
        if (rest.size() < std::max(path.size(), known.size())) pending.push_back(std::move(rest));
      }
    }
    paths.insert(path);
  }
  return paths.size() > kMaxPaths ? PathCondition() : result;
}

ValueId PathCondition::varying_along(const Graph& graph, AxisSet axes) const {
  const auto varies = [&](const auto& choice) {
    return graph.mesh.group_size(graph.layout(choice.first).axes_where(Placement::kVarying) & axes) > 1;
  };
  for (const Path& path : paths_) {
    if (const auto found = std::ranges::find_if(path, varies); found != path.end()) return found->first;
  }
  return kNoValue;
}

ValueRef PathCondition::apply_to(const ValueRef& x) const {
  if (always_holds()) return x;
  Builder& builder = x.builder();
  const ValueRef no(builder, Scalar::truth(false));
  ValueRef any = no;
  for (const Path& path : paths_) {
    ValueRef all = as_tensor(ValueRef(builder, Scalar::truth(true)));
    for (const auto& [condition, holds] : path)
      all = holds ? where({builder, condition}, all, no) : where({builder, condition}, no, all);
    any = where(all, all, any);
  }
  // It keeps its placement, since it is done piece by piece.
  return builder.emit(op::Elementwise{ElementwiseOp::kWhere, arithmetic_type(x.dtype())}, {any, x, number(builder, 0)},
                      x.type());
}

}  // namespace spmdrun
