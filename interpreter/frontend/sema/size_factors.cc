#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/frontend/sema/setup.h"
#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

bool is_number(const Argument& argument, double number) {
  return argument.value.is_number() && argument.value.term().is_known_to_be(number);
}

bool takes_reciprocal(std::string_view operation, const std::vector<Argument>& arguments) {
  return operation == "reciprocal" || (operation == "**" && is_number(arguments[1], -1));
}

[[noreturn]] void refuse_constant_size(const SizeFactor& factor, const Setup& setup, const Builder& builder) {
  const std::string_view name = builder.sources.text(factor.param);
  const auto input = std::ranges::find_if(
      setup.named_inputs, [&](const NamedInput& named) { return (named.sizes_read & factor.axes) != 0; });
  std::vector<std::string> axes;
  for (const int axis : axes_in(factor.axes)) axes.push_back(builder.mesh().name(axis));
  const std::string size =
      factor.axes == builder.mesh().all_axes() || axes.size() > 1 ? "size()" : fmt::format("size({})", axes[0]);
  DiagnosticBuilder(
      builder, ErrorCode::kConstantSize,
      fmt::format("{} scales a tensor here, but it could mean either the number of ranks or the amount of data", name))
      .because(fmt::format("{} has the same value in the single-device reference, so a wrong factor would go unnoticed",
                           name))
      .also(factor.param, "this comes from the number of ranks")
      .also(input->name.span, "this input depends on that number, so params keep their values in the reference")
      .help(fmt::format("for the number of ranks, write {0} in the step, which is 1 in the reference; for the amount "
                        "of data, write shape(x, 0), or use a param such as `B: 8 * {0}`",
                        size))
      .raise();
}

}  // namespace

SizeFactor size_factor_in_params(std::string_view operation, const std::vector<Argument>& arguments) {
  if (takes_reciprocal(operation, arguments)) return arguments[0].value.size_factor();
  if (operation == "/" && is_number(arguments[0], 1)) return arguments[1].value.size_factor();
  if (operation != "*" && operation != "/" && operation != "//") return {};
  // size(dp) * size(tp) is size([dp, tp]), and that over size(tp) is size(dp).
  const AxisSet a = arguments[0].value.size_factor().axes;
  const AxisSet b = arguments[1].value.size_factor().axes;
  return a != 0 && b != 0 && (a & b) == (operation == "*" ? 0 : b) ? SizeFactor{a ^ b} : SizeFactor();
}

Object through_param(const Object& value, Span name) {
  if (!value.is_tree()) return value.with_size_factor({value.size_factor().axes, name});
  std::vector<Object> items;
  items.reserve(value.items().size());
  for (const Object& item : value.items()) items.push_back(through_param(item, name));
  return value.with_items(std::move(items));
}

SizeFactor size_factor_in_steps(std::string_view operation, const std::vector<Argument>& arguments, const Setup& setup,
                                const Builder& builder) {
  const auto is_constant_size = [&](const Argument& argument) {
    const SizeFactor& factor = argument.value.size_factor();
    return factor.param.exists() && (factor.axes & setup.axes_sizing_inputs) != 0;
  };
  const auto found = std::ranges::find_if(arguments, is_constant_size);
  if (found == arguments.end()) return {};
  const SizeFactor factor = found->value.size_factor();
  if (operation == "attention" && found->value.is_number()) refuse_constant_size(factor, setup, builder);
  if (operation == "*" || operation == "/") {
    for (const Argument& other : arguments) {
      if (other.value.is_tensor() && !is_constant_size(other)) refuse_constant_size(factor, setup, builder);
    }
    return factor;
  }
  const bool passes_on = operation == "negate" || operation == "cast" || takes_reciprocal(operation, arguments);
  return passes_on && found == arguments.begin() ? factor : SizeFactor();
}

}  // namespace spmdrun
