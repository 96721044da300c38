#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/sema/exercise_rules.h"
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
  return fmt::format("the signature is {}({})", function.name.text, text);
}

// Two runs of a step are its iterations if the same calls led to both.
std::string step_identity(const Graph& graph, int frame, int site) {
  std::string identity = std::to_string(site);
  for (; frame != 0; frame = graph.frames[frame].parent) {
    const CallFrame& call = graph.frames[frame];
    if (!call.is_repeat) identity += "/" + std::to_string(call.site);
    if (!call.leaf.empty()) identity += "." + std::to_string(call.iteration);
  }
  return identity;
}

void probe_claims(Builder& builder, const Object& result, const std::string& name, int site) {
  int part = 0;
  result.for_each_leaf(name, [&](const std::string& leaf, const Object& claimed) {
    if (claimed.kind() != Object::kTerm) return;
    const op::Probe probe{op::Probe::kClaim, leaf, site, part++};
    if (claimed.term().varying_axes() == 0) builder.probe(probe, claimed.term());
  });
}

}  // namespace

const syntax::Function* Elaborator::find_function(const Expr& call) {
  const auto submitted = submitted_functions_.find(call.text);
  if (submitted != submitted_functions_.end() && setup_.is_submitted(call.span)) return submitted->second;
  const auto own = functions_.find(call.text);
  if (own != functions_.end() && setup_.is_visible(*own->second, call.span)) return own->second;
  if (find_operation(call.text) != nullptr) return nullptr;
  if (!setup_.library)
    setup_.library = syntax::parse_library(setup_.sources,
                                           setup_.sources.add(std::string(kLibraryName), std::string(library_text())))
                         .functions;
  for (const syntax::Function& function : *setup_.library) {
    if (function.name.text == call.text) return &function;
  }
  // An imported file may leave a function for the program to define.
  const bool is_built_in = is_among(call.text, {"record", "leaves", "map"});
  return own != functions_.end() && !is_built_in && !setup_.is_in_library(call.span) ? own->second : nullptr;
}

void Elaborator::refuse_callee(const Expr& call) {
  const Span name{call.span.source, call.span.begin,
                  std::min<uint32_t>(call.span.end, call.span.begin + call.text.size())};
  Diagnostic error{ErrorCode::kUnknownFunction, fmt::format("there is no step or function named {}", call.text), name};
  error.help = syntax::advice_for_statement(call.text + "()");
  if (!error.help.empty()) throw Refusal(std::move(error));
  std::vector<std::string> known = {"record", "leaves", "map"};
  for (const auto& function : functions_) known.push_back(function.first);
  for (const auto& function : submitted_functions_) {
    if (setup_.is_submitted(call.span)) known.push_back(function.first);
  }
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
  if (const syntax::Function* function = find_function(call)) {
    const std::vector<Argument> given = evaluate_arguments(*function, call.items, call.span);
    return call_function(*function, {0, call.site, call.span}, given, given);
  }
  if (std::optional<Object> tree = evaluate_tree_call(call)) return std::move(*tree);
  const Operation* operation = find_operation(call.text);
  if (operation == nullptr) refuse_callee(call);
  if (evaluates_constants() && call.text == "rank") {
    refuse(ErrorCode::kPerRankOnly, call.span,
           "params and inputs are the same for all ranks, so rank() has no meaning here", "use it in a per_rank block");
  }
  return call.text == "recompute" ? recompute(*operation, call) : call_operation(*operation, call);
}

// In their written order, each with its parameter's name as its keyword.
std::vector<Argument> Elaborator::evaluate_arguments(const syntax::Function& function, std::span<const Expr> items,
                                                     Span call) {
  // This comes first: a function that hides the operation that it means to call may lack that one's parameters.
  for (const Position* position = &at_; position != nullptr; position = position->caller) {
    if (position->function != &function) continue;
    refuse(ErrorCode::kRecursion, call, fmt::format("{} calls itself, and a function is inlined", function.name.text),
           "use `repeat`, or give the function another name");
  }
  const auto refuse_call = [&](Span span, const std::string& message) {
    refuse(ErrorCode::kBadArgument, span, message, usage(function, setup_.sources));
  };
  const std::string& callee = function.name.text;
  std::vector<Argument> given;
  std::set<std::string_view> names;
  size_t position = 0;
  for (const Expr& argument : items) {
    const std::string& keyword = argument.keyword.text;
    const auto is_named = [&](const syntax::Word& parameter) { return parameter.text == keyword; };
    if (keyword.empty() && position == function.parameters.size())
      refuse_call(argument.span, fmt::format("{} has too many arguments", callee));
    if (!keyword.empty() && std::ranges::none_of(function.parameters, is_named)) {
      refuse_call(argument.keyword.span, fmt::format("{} has no parameter {}", callee, keyword));
    }
    const std::string& name = keyword.empty() ? function.parameters[position++].text : keyword;
    given.push_back({evaluate_argument(argument), argument.span, name});
    if (!names.insert(name).second) refuse_call(argument.span, fmt::format("{} is given twice", name));
  }
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    if (!names.contains(function.parameters[i].text) && !function.defaults[i])
      refuse_call(call, fmt::format("{} needs {}", callee, function.parameters[i].text));
  }
  return given;
}

std::vector<Argument> Elaborator::evaluate_arguments(const Operation& operation, std::span<const Expr> items) {
  const PositionGuard guard(*this, at_.step);
  at_.takes_one_holder |=
      is_among(operation.name, {"assume", "broadcast", "replicate", "scatter", "shard", "send", "grad"});
  std::vector<Argument> arguments;
  size_t position = 0;
  for (const Expr& item : items) {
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
  return arguments;
}

Object Elaborator::call_function(const syntax::Function& function, const CallFrame& call,
                                 const std::vector<Argument>& given, const std::vector<Argument>& written) {
  Bindings scope;
  for (const Argument& argument : given) scope.emplace(argument.keyword, argument.value);
  const bool enters_library = setup_.is_in_library(function.name.span) && !setup_.is_in_library(call.span);
  const size_t earlier_errors = errors.size();
  const PositionGuard guard(*this, call.span);
  at_.scope = &scope;
  at_.function = &function;
  at_.caller = &guard.outside;
  at_.takes_one_holder = false;
  enter_frame(call);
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
    refuse_library_call(builder, function.name.text, given, written, inside);
  }
  if (result.kind() == Object::kBroken) throw AlreadyDiagnosed();
  return own_value(result, {fmt::format("the result of {}", function.name.text), call.span});
}

Object Elaborator::call_operation(const Operation& operation, const Expr& call) {
  return apply(operation, call, evaluate_arguments(operation, call.items));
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
  if (role_ == kRanks) require_allowed(setup_.program, operation, call.span);
  std::vector<ValueRef> operands;
  for (const Argument& argument : arguments) {
    if (!argument.keyword.empty() && &argument != arguments.data()) continue;
    const auto add = [&](const std::string& /*path*/, const Object& leaf) {
      for (ValueRef& term : leaf.kind() == Object::kHandle ? leaf.items()[0].terms() : leaf.terms())
        operands.push_back(std::move(term));
    };
    // What a handle gives comes from the operands of its call.
    argument.value.has_handles() ? argument.value.for_each_leaf("", add) : add("", argument.value);
  }
  charge(static_cast<int64_t>(operands.size()) / 4, call.span);
  set_location(call.span);
  SizeFactor factor;
  if (role_ == kConstants) factor = size_factor_in_params(operation.name, arguments);
  if (role_ == kRanks && !setup_.has_own_reference())
    factor = size_factor_in_steps(operation.name, arguments, setup_, builder);
  std::string claimed;
  if (operation.name == "assume" && !arguments.empty())
    claimed = arguments[0].leaves.empty() ? setup_.sources.text(arguments[0].span) : arguments[0].leaves[0];
  const bool has_memory = operation.name == "all_reduce";
  StepMemory memory{step_memory_, has_memory ? step_identity(builder.graph, at_.frame, call.site) : ""};
  if (operation.is_random) memory.random_key = random_keys_.key_of(builder, at_.frame, call.site);
  Object result = invoke(builder, operation, std::move(arguments), std::move(memory));
  uses_mesh_size |= operation.name == "size";
  if (operation.name == "size" || operation.name == "rank") rank_and_size_uses.insert(call.span);
  if (operation.name == "assume") probe_claims(builder, result, claimed, call.site);
  gradient_probes_.follow(builder, operation, operands, result, call.site);
  return factor.axes == 0 ? result : result.with_size_factor(factor);
}

}  // namespace spmdrun
