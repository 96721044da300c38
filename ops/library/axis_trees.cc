// A communication step whose `axis` gives each leaf of its values axes of its own.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ops/library/communication.h"

namespace spmdrun {
namespace {

bool is_axis_tree(const Object& axes) {
  return axes.kind() == Object::kRecord || (axes.is_tree() && std::ranges::any_of(axes.items(), &Object::is_tree));
}

// Appends the axes of each leaf of `values`.
void pair_with_axes(const Call& call, const Object& values, const Object& axes, std::vector<Object>& paired) {
  if (!is_axis_tree(axes)) {
    paired.insert(paired.end(), values.terms().size(), axes);
    return;
  }
  const auto refuse_structure = [&] {
    call.reject("axis", fmt::format("axis has {} where the values have {}", axes.description(), values.description()),
                "give one axis or list of axes for all the values, or partial_axes(..) of the same list or record");
  };
  if (values.kind() != axes.kind() || values.items().size() != axes.items().size()) refuse_structure();
  for (size_t i = 0; i < values.items().size(); ++i) {
    const Object* own = axes.kind() == Object::kList ? &axes.items()[i] : axes.field(values.fields()[i]);
    if (own == nullptr) refuse_structure();
    pair_with_axes(call, values.items()[i], *own, paired);
  }
}

AxisSet axes_in_tree(const Call& call, const Object& axes) {
  if (!axes.is_tree())
    return axes.kind() == Object::kWord ? only_axis(to_axis(call.mesh(), axes.text(), call.argument("axis").span)) : 0;
  AxisSet all = 0;
  for (const Object& item : axes.items()) all |= axes_in_tree(call, item);
  return all;
}

}  // namespace

AxisSet all_axes_of(const Call& call) {
  const bool is_tree = call.has("axis") && is_axis_tree(call.argument("axis").value);
  return is_tree ? axes_in_tree(call, call.argument("axis").value) : call.axes();
}

Object for_each_axis_set(Call& call, const std::function<Object(Call&)>& step) {
  if (!call.has("axis") || !is_axis_tree(call.argument("axis").value)) return step(call);
  const TensorList values(call);
  std::vector<Object> axes;
  pair_with_axes(call, values.arranged(values.tensors), call.argument("axis").value, axes);

  // The first argument is filled with each set's leaves in turn.
  std::vector<Argument> arguments = {{Object::list({}), call.variadic()[0].span}};
  for (const Argument& option : call.arguments()) {
    if (!option.keyword.empty()) arguments.push_back({option.value, option.span, option.keyword, option.keyword_span});
  }
  Argument& axis = *std::ranges::find(arguments, "axis", &Argument::keyword);
  std::vector<AxisSet> sets;
  std::vector<std::vector<size_t>> members;
  for (size_t i = 0; i < axes.size(); ++i) {
    axis.value = axes[i];
    const AxisSet set = Call(call.builder, call.operation, arguments, call.memory).axes();
    const auto at = static_cast<size_t>(std::ranges::find(sets, set) - sets.begin());
    if (at == sets.size()) {
      sets.push_back(set);
      members.emplace_back();
    }
    members[at].push_back(i);
  }

  std::vector<ValueRef> results(axes.size());
  for (const std::vector<size_t>& leaves : members) {
    std::vector<Object> tensors;
    arguments[0].leaves.clear();
    for (const size_t i : leaves) {
      tensors.emplace_back(values.tensors[i]);
      arguments[0].leaves.push_back(values.labels[i]);
    }
    arguments[0].value = Object::list(std::move(tensors));
    axis.value = axes[leaves[0]];
    Call part(call.builder, call.operation, arguments,
              {call.memory.all, fmt::format("{}@{}", call.memory.step, leaves[0])});
    const std::vector<ValueRef> sent = step(part).terms();
    for (size_t k = 0; k < leaves.size(); ++k) results[leaves[k]] = sent[k];
  }
  return values.arranged(results);
}

}  // namespace spmdrun
