// A step that the ranks of a group take together, although they may call it on different lines.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ops/library/communication.h"

namespace spmdrun {
namespace {

bool is_value(const Argument& argument) { return argument.keyword.empty() || argument.keyword == "x"; }

// Each rank has its own of these. The calls must agree in the rest.
bool is_operand(const Argument& argument) {
  return is_value(argument) || is_among(argument.keyword, {"by", "counts", "capacity"});
}

std::string option_text(const Object& value) {
  if (value.kind() == Object::kTerm) {
    const ValueRef& term = value.term();
    return term.is_number() ? known_value(term).at(0).to_string() : value.description();
  }
  std::string items;
  for (const Object& item : value.items()) items += (items.empty() ? "" : ", ") + option_text(item);
  if (value.is_tree()) return "[" + items + "]";
  return items.empty() ? value.text() : fmt::format("{}({})", value.text(), items);
}

// Those that differ from their defaults, but for the ones that a placement may imply.
void add_options(const Call& call, RankCall& described) {
  if (call.variadic().empty()) return;
  const std::string signature = fmt::format(" {},", call.operation.signature);
  for (const Parameter& parameter : call.operation.parameters) {
    if (!call.has(parameter.name) || is_operand(call.argument(parameter.name)) ||
        is_among(parameter.name, {"axis", "async", "root"}) ||
        signature.find(fmt::format(" {}=placed,", parameter.name)) != std::string::npos)
      continue;
    const std::vector<ValueRef> values = call.variadic().at(0).value.terms();
    const std::string text = parameter.name == "dim" && !values.empty()
                                 ? std::to_string(call.dim("dim", std::max(1, values[0].ndim())))
                                 : option_text(call.argument(parameter.name).value);
    if (signature.find(fmt::format(" {}={},", parameter.name, text)) == std::string::npos)
      add_option(described, parameter.name, text);
  }
}

void refuse_codec_with_memory(const Call& call) {
  if (!call.has("codec") || call.builder.active().is_all()) return;
  const Object& codec = call.argument("codec").value;
  if (!call.flag("feedback", false) && (codec.kind() != Object::kWord || codec.text() != "powersgd")) return;
  call.reject("codec", "a codec that keeps state between calls cannot run while the ranks are at different steps",
              "make this call in a step that all ranks take together, or use a codec other than powersgd, without "
              "`feedback`");
}

}  // namespace

void add_option(RankCall& call, std::string_view name, std::string_view value) {
  call.options += fmt::format("{}{}={}", call.options.empty() ? "" : ", ", name, value);
}

Object with_other_ranks(Call& call, AxisSet axes, const std::function<Object(const Call&, RankCall&)>& describe,
                        const std::function<Object(Call&)>& step) {
  Builder& builder = call.builder;
  const bool is_async = call.flag("async", false);
  refuse_codec_with_memory(call);
  if (!is_async && !needs_matching(builder, axes)) return step(call);
  RankCall described{.axes = axes, .name = std::string(call.operation.name)};
  add_options(call, described);
  const Object arrangement = describe(call, described);
  // In the order of the parameters, which is the same in all calls.
  std::vector<Argument> arguments = call.arguments();
  if (call.operation.name == "shift" && !call.has("by"))
    arguments.push_back({number(builder, 1), builder.location().span, "by"});
  std::ranges::stable_sort(arguments, {}, [](const Argument& one) { return is_value(one) ? "" : one.keyword; });
  for (const Argument& argument : arguments) {
    if (!is_operand(argument)) continue;
    for (const ValueRef& term : argument.value.terms())
      described.operands.push_back(is_value(argument) ? as_tensor(term) : term);
  }
  described.emit = [&builder, &operation = call.operation, memory = call.memory, arguments, step, axes,
                    given = described.operands](std::vector<ValueRef> operands) {
    // Blocks are still joined where the first call's placement says.
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!given[i].is_number() && operands[i].id() != given[i].id())
        operands[i] = join(operands[i], claims_for_cuts(given[i], axes));
    }
    std::vector<Argument> joint = arguments;
    auto next = operands.begin();
    for (Argument& argument : joint) {
      if (is_operand(argument))
        argument.value = argument.value.map_terms([&](const ValueRef& /*own*/) { return *next++; });
    }
    Call again(builder, operation, std::move(joint), memory);
    return step(again).terms();
  };
  if (is_async) return Object::handle(builder.matcher->start(std::move(described)), arrangement);
  return arrangement.with_terms(builder.matcher->call(std::move(described)));
}

Object with_other_ranks(Call& call, Matcher::Kind kind, const std::function<Object(Call&)>& step) {
  const auto describe = [kind](const Call& own, RankCall& described) {
    described.kind = kind;
    described.shapes = RankCall::kAnySizes;
    const TensorList values(own);
    return values.arranged(values.tensors);
  };
  return with_other_ranks(call, call.axes(), describe, step);
}

}  // namespace spmdrun
