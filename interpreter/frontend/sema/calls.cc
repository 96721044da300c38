#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/sema/library.h"
#include "interpreter/frontend/sema/setup.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/python_habits.h"

namespace spmdrun {
namespace {

using syntax::Expr;

std::string usage(const syntax::Function& function, const Sources& sources) {
  std::string text;
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const std::optional<Expr>& otherwise = function.defaults[i];
    text += fmt::format("{}{}{}{}", i > 0 ? ", " : "", function.parameters[i].text, otherwise ? "=" : "",
                        otherwise ? sources.text(otherwise->span) : "");
  }
  return fmt::format("it is {}({})", function.name.text, text);
}

// Two runs of a step are its iterations if the same calls led to both.
std::string step_identity(const Graph& graph, int frame, int site) {
  std::string identity = std::to_string(site);
  for (; frame != 0; frame = graph.frames[frame].parent) {
    if (!graph.frames[frame].is_repeat) identity += "/" + std::to_string(graph.frames[frame].site);
  }
  return identity;
}

void probe_claims(Builder& builder, const Object& result, const Expr& call) {
  int part = 0;
  for (const ValueRef& claimed : result.terms()) {
    const op::Probe probe{op::Probe::kClaim, std::string(builder.sources.text(call.items[0].span)), call.site, part++};
    if (claimed.varying_axes() == 0) builder.emit_several(probe, {claimed}, {});
  }
}

}  // namespace

const syntax::Function* Elaborator::find_function(const Expr& call) {
  const auto own = functions_.find(call.text);
  if (own != functions_.end() && !setup_.is_in_library(call.span)) return own->second;
  if (find_operation(call.text) != nullptr) return nullptr;
  if (!setup_.library)
    setup_.library = syntax::parse_library(setup_.sources,
                                           setup_.sources.add(std::string(kLibraryName), std::string(library_text())));
  for (const syntax::Function& function : *setup_.library) {
    if (function.name.text == call.text) return &function;
  }
  return nullptr;
}

void Elaborator::refuse_callee(const Expr& call) {
  const Span name{call.span.source, call.span.begin,
                  std::min<uint32_t>(call.span.end, call.span.begin + call.text.size())};
  Diagnostic error{ErrorCode::kUnknownFunction, fmt::format("there is no step or function named {}", call.text), name};
  error.help = syntax::advice_for_statement(call.text + "()");
  if (!error.help.empty()) throw Refusal(std::move(error));
  std::vector<std::string> known;
  for (const syntax::Function& function : setup_.program.functions) known.push_back(function.name.text);
  for (const syntax::Function& function : setup_.library.value()) known.push_back(function.name.text);
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) known.emplace_back(operation.name);
  }
  const std::string own = own_name_for(call.text);
  const std::string near = own.empty() ? nearest_name(call.text, known) : own;
  error.help = fmt::format(fmt::runtime(own.empty() ? "did you mean {}?" : "here it is written {}"), near);
  if (near.empty()) error.help = "define it under `functions`; docs/operations.md lists the built-in ones";
  if (std::ranges::find(known, near) != known.end()) error.fix = {{name, near}};
  throw Refusal(std::move(error));
}

Object Elaborator::evaluate_call(const Expr& call) {
  if (const syntax::Function* function = find_function(call)) return call_function(*function, call);
  const Operation* operation = find_operation(call.text);
  if (operation == nullptr) refuse_callee(call);
  if (evaluates_constants() && call.text == "rank") {
    refuse(ErrorCode::kPerRankOnly, call.span,
           "params and inputs are the same for all ranks, so rank() has no meaning here", "use it in a per_rank block");
  }
  return call.text == "recompute" ? recompute(*operation, call) : call_operation(*operation, call);
}

// Also returns the arguments in their written order, each with its parameter's name as its keyword.
std::vector<Argument> Elaborator::bind_arguments(const syntax::Function& function, const Expr& call, Bindings& scope) {
  const auto refuse_call = [&](Span span, const std::string& message) {
    refuse(ErrorCode::kBadArgument, span, message, usage(function, setup_.sources));
  };
  std::vector<Argument> given;
  size_t position = 0;
  for (const Expr& argument : call.items) {
    const std::string& keyword = argument.keyword.text;
    const auto is_named = [&](const syntax::Word& parameter) { return parameter.text == keyword; };
    if (keyword.empty() && position == function.parameters.size())
      refuse_call(argument.span, fmt::format("{} has too many arguments", call.text));
    if (!keyword.empty() && std::ranges::none_of(function.parameters, is_named)) {
      refuse_call(argument.keyword.span, fmt::format("{} has no parameter {}", call.text, keyword));
    }
    const std::string& name = keyword.empty() ? function.parameters[position++].text : keyword;
    given.push_back({evaluate_argument(argument), argument.span, name});
    if (!scope.emplace(name, given.back().value).second)
      refuse_call(argument.span, fmt::format("{} is given twice", name));
  }
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    if (!scope.contains(function.parameters[i].text) && !function.defaults[i])
      refuse_call(call.span, fmt::format("{} needs {}", call.text, function.parameters[i].text));
  }
  return given;
}

Object Elaborator::call_function(const syntax::Function& function, const Expr& call) {
  for (const Position* position = &at_; position != nullptr; position = position->caller) {
    if (position->function != &function) continue;
    refuse(ErrorCode::kRecursion, call.span, fmt::format("{} calls itself, and a function is inlined", call.text),
           "use `repeat`, or give the function another name");
  }
  Bindings scope;
  const std::vector<Argument> given = bind_arguments(function, call, scope);
  const bool enters_library = setup_.is_in_library(function.name.span) && !setup_.is_in_library(call.span);
  const size_t earlier_errors = errors.size();
  const PositionGuard guard(*this, call.span);
  at_.scope = &scope;
  at_.function = &function;
  at_.caller = &guard.outside;
  enter_frame({0, call.site, call.span});
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const std::optional<Expr>& otherwise = function.defaults[i];
    if (otherwise && !scope.contains(function.parameters[i].text))
      scope.emplace(function.parameters[i].text, evaluate_argument(*otherwise));
  }
  Object result = run_steps(function.body).value_or(Object());
  if (enters_library && errors.size() > earlier_errors) {
    const Diagnostic inside = errors[earlier_errors];
    errors.resize(earlier_errors);
    set_location(call.span);
    refuse_library_call(builder, call.text, given, inside);
  }
  if (result.kind() == Object::kBroken) throw AlreadyDiagnosed();
  return result;
}

Object Elaborator::call_operation(const Operation& operation, const Expr& call) {
  std::vector<Argument> arguments;
  size_t position = 0;
  for (const Expr& item : call.items) {
    const std::string& keyword = item.keyword.text;
    const size_t at = keyword.empty() ? position++ : 0;
    const Parameter* parameter = operation.parameter_for(at, keyword);
    const bool is_optional = parameter != nullptr && parameter->is_optional;
    Object value = operation.takes_word(at, keyword) ? evaluate_word(item)
                   : is_optional                     ? evaluate_argument(item)
                                                     : evaluate(item);
    arguments.push_back({std::move(value), item.span, keyword, item.keyword.span});
    if (item.kind != Expr::kList) continue;
    for (const Expr& entry : item.items) arguments.back().item_spans.push_back(entry.span);
  }
  return apply(operation, call, std::move(arguments));
}

Object Elaborator::recompute(const Operation& operation, const Expr& call) {
  const PositionGuard guard(*this, call.span);
  at_.in_recompute = true;
  // One device keeps its values, and an inner `recompute` adds nothing to an outer one.
  if (role_ != kRanks || guard.outside.in_recompute) return call_operation(operation, call);
  builder.has_recompute = true;
  const Builder::ScopeGuard scope(builder, Scope::kRecompute, operation.name);
  return call_operation(operation, call);
}

Object Elaborator::apply(const Operation& operation, const Expr& call, std::vector<Argument> arguments) {
  std::vector<ValueRef> operands;
  for (const Argument& argument : arguments) {
    if (!argument.keyword.empty() && &argument != arguments.data()) continue;
    for (ValueRef& term : argument.value.terms()) operands.push_back(std::move(term));
  }
  charge(static_cast<int64_t>(operands.size()) / 4, call.span);
  set_location(call.span);
  SizeFactor factor;
  if (role_ == kConstants) factor = size_factor_in_params(operation.name, arguments);
  if (role_ == kRanks && !setup_.has_own_reference())
    factor = size_factor_in_steps(operation.name, arguments, setup_, builder);
  const bool has_memory = operation.name == "all_reduce";
  Object result = invoke(builder, operation, std::move(arguments),
                         {step_memory_, has_memory ? step_identity(builder.graph, at_.frame, call.site) : ""});
  uses_mesh_size |= operation.name == "size";
  if (operation.name == "size" || operation.name == "rank") rank_and_size_uses.insert(call.span);
  if (operation.name == "assume") probe_claims(builder, result, call);
  gradient_probes_.follow(builder, operation, operands, result, call.site);
  return factor.axes == 0 ? result : result.with_size_factor(factor);
}

}  // namespace spmdrun
