#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "ops/library/call.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

using syntax::Expr;

bool is_words(const Object& object) {
  if (!object.is_tree() && object.kind() != Object::kByRank) return object.kind() == Object::kWord;
  return std::ranges::all_of(object.items(), is_words);
}

bool is_option_word(const Mesh& mesh, const std::string& name) {
  return mesh.find(name) || dtype_named(name) ||
         is_among(name, {"all", "none", "None", "sum", "avg", "max", "min", "tanh", "adjoint", "local", "sign",
                         "replicated", "partial", "mean", "same", "valid"});
}

}  // namespace

const Object* Elaborator::find(const std::string& name) const {
  if (const auto local = at_.scope->find(name); local != at_.scope->end()) return &local->second;
  const auto param = params_.find(name);
  return param == params_.end() ? nullptr : &param->second.value;
}

Object Elaborator::look_up(const syntax::Word& name) {
  const Object* found = find(name.text);
  if (found == nullptr) refuse_name(name);
  const Param* param = at_.scope->contains(name.text) ? nullptr : &params_.at(name.text);
  if (param != nullptr && !param->errors.empty()) throw Refusal(param->errors);
  if (found->kind() == Object::kBroken) throw AlreadyDiagnosed();
  if (param == nullptr) {
    require_bound(name);
    return own_value(*found, name);
  }
  builder.sizes_read |= param->sizes_read;
  if ((param->sizes_read & ~setup_.axes_sizing_inputs) != 0) {
    uses_mesh_size = true;
    rank_and_size_uses.insert(name.span);
  }
  charge(std::ssize(found->terms()) / 8, name.span);
  return found->map_terms([&](const ValueRef& number) { return ValueRef(builder, number.known().at(0)); });
}

void Elaborator::refuse_name(const syntax::Word& name) const {
  Diagnostic error{ErrorCode::kUnknownName, fmt::format("nothing is named {} here", name.text), name.span};
  std::vector<std::string> known;
  for (const auto& entry : *at_.scope) known.push_back(entry.first);
  for (const auto& entry : params_) known.push_back(entry.first);
  std::ranges::sort(known);
  const std::string near = errors.size() < 20 ? nearest_name(name.text, known) : "";
  if (setup_.program.visible_sources.contains(name.span.source) && !globals_.contains(name.text) &&
      find_operation(name.text) == nullptr && !evaluates_constants()) {
    error.help = fmt::format("{} needs the param {}: define it under `params` in the program",
                             setup_.sources.name(name.span.source), name.text);
    if (!near.empty()) error.help += fmt::format(". Or did you mean {}?", near);
  } else if (at_.function != nullptr && globals_.contains(name.text)) {
    error.help = fmt::format("a function sees only its arguments and the params: pass {} to {}", name.text,
                             at_.function->name.text);
  } else if (evaluates_constants()) {
    error.help = near.empty() ? "only earlier params can be used here" : fmt::format("did you mean {}?", near);
  } else if (const Operation* operation = find_operation(name.text)) {
    error.help = fmt::format("to call it, write {}({})", name.text,
                             operation->parameters.empty() || operation->parameters[0].is_optional ? "" : "x");
  } else if (!near.empty()) {
    error.help = fmt::format("did you mean {}?", near);
    error.fix = {{name.span, near}};
  } else if (const std::string own = own_name_for(name.text); own == "size" || own == "rank") {
    error.help =
        own == "size" ? "the number of ranks is size()" : "in a per_rank block, the index of this rank is rank()";
  } else if (!builder.active().is_all()) {
    error.help =
        "a name that is assigned in a branch exists only on the ranks that take that branch; give it a value before "
        "the `if`";
  } else if (role_ == kReference && setup_.has_own_reference()) {
    error.help =
        "`reference` sees the inputs and the params, but not the names that `steps` assigns: compute this value in "
        "`reference` too";
  } else if (setup_.is_submitted(name.span)) {
    error.help = "assign it in an earlier step, or use one of the exercise's inputs and params";
  } else {
    error.help = "define it under `inputs` or `params`, or in an earlier step";
  }
  throw Refusal(std::move(error));
}

Object Elaborator::checked_tree(Object tree, Span span) {
  constexpr size_t kMaxEntries = 250'000;
  constexpr int kMaxDepth = 64;
  if (tree.weight() > kMaxEntries || tree.depth() > kMaxDepth) {
    refuse(ErrorCode::kTooBig, span,
           fmt::format("a {} may hold at most {} entries, nested at most {} deep",
                       tree.kind() == Object::kList ? "list" : "record", kMaxEntries, kMaxDepth),
           "keep many values in one tensor");
  }
  charge(static_cast<int64_t>(tree.weight()) / 8, span);
  return tree;
}

Object Elaborator::evaluate_list(const std::vector<Expr>& list, Span span, Evaluator evaluate_item) {
  std::vector<Object> items;
  items.reserve(list.size());
  for (const Expr& item : list) items.push_back((this->*evaluate_item)(item));
  return checked_tree(Object::list(std::move(items)), span);
}

Object Elaborator::evaluate(const Expr& expr) {
  const PositionGuard guard(*this, expr.span);
  Object value = evaluate_by_kind(expr);
  if (value.is_number() && !builder.active().is_all()) value = value.map_terms(as_pieces);
  if (role_ == kRanks && setup_.options.observe) setup_.options.observe(expr, value, at_.per_rank);
  return value;
}

Object Elaborator::evaluate_by_kind(const Expr& expr) {
  switch (expr.kind) {
    case Expr::kNumber:
      return ValueRef(builder, expr.number);
    case Expr::kName:
      if (expr.text == "None" && !is_bound(expr.text)) return Object::word(expr.text);
      if (role_ == kRanks) name_uses.try_emplace(name_uses.end(), expr.span, expr.text);
      return look_up({expr.text, expr.span});
    case Expr::kText:
      return Object::word(expr.text);
    case Expr::kList:
      return evaluate_list(expr.items, expr.span, &Elaborator::evaluate);
    case Expr::kCall:
      return evaluate_call(expr);
    case Expr::kIndex:
      return evaluate_index(expr);
    case Expr::kField:
      return evaluate_field(expr);
    case Expr::kConditional:
      return evaluate_conditional(expr, &Elaborator::evaluate);
    default:
      return is_among(expr.text, {"and", "or", "not", "is", "is not"}) ? evaluate_logical(expr)
                                                                       : evaluate_operator(expr);
  }
}

Object Elaborator::evaluate_word(const Expr& expr) {
  if (expr.kind == Expr::kList) return evaluate_list(expr.items, expr.span, &Elaborator::evaluate_word);
  if (expr.kind == Expr::kConditional) return evaluate_conditional(expr, &Elaborator::evaluate_word);
  if (expr.kind == Expr::kName) {
    const Object* bound = find(expr.text);
    return bound != nullptr && (is_words(*bound) || bound->kind() == Object::kBroken) ? evaluate(expr)
                                                                                      : Object::word(expr.text);
  }
  if (expr.kind != Expr::kCall || expr.text == "partial_axes") return evaluate(expr);
  const auto evaluate_item = expr.text == "partial" ? &Elaborator::evaluate_word : &Elaborator::evaluate;
  return Object::word(expr.text, evaluate_list(expr.items, expr.span, evaluate_item).items());
}

// An option may be handed on through a function, or be left out with `none`.
Object Elaborator::evaluate_argument(const Expr& expr) {
  if (expr.kind == Expr::kList) return evaluate_list(expr.items, expr.span, &Elaborator::evaluate_argument);
  if (expr.kind == Expr::kConditional) return evaluate_conditional(expr, &Elaborator::evaluate_argument);
  if (expr.kind == Expr::kName && find(expr.text) == nullptr && is_option_word(builder.mesh(), expr.text))
    return Object::word(expr.text);
  return evaluate(expr);
}

Object Elaborator::evaluate_operator(const Expr& expr) {
  std::vector<Argument> operands;
  operands.reserve(expr.items.size());
  for (const Expr& item : expr.items) operands.push_back({evaluate(item), item.span});
  const Object& first = operands[0].value;
  const Object& last = operands.back().value;
  if (expr.kind == Expr::kUnary && expr.text != "~")
    return expr.text == "+" ? first : apply(*find_operation("negate"), expr, std::move(operands));
  if (first.kind() == Object::kList && expr.text == "+" && last.kind() == Object::kList) {
    std::vector<Object> joined = first.items();
    joined.insert(joined.end(), last.items().begin(), last.items().end());
    return checked_tree(Object::list(std::move(joined)), expr.span);
  }
  // Only a list written out repeats: `grads * 2` means something else to the one who writes it.
  if (expr.items[0].kind == Expr::kList && expr.text == "*" && last.is_number()) {
    constexpr int64_t kMaxCopies = 1'000'001;
    diverge_on(last);
    const int64_t copies = to_integer(last, expr.items[1].span, "the number of copies");
    std::vector<Object> repeated;
    for (int64_t i = 0; i < copies && !first.items().empty() && static_cast<int64_t>(repeated.size()) < kMaxCopies;
         ++i) {
      repeated.insert(repeated.end(), first.items().begin(), first.items().end());
    }
    return checked_tree(Object::list(std::move(repeated)), expr.span);
  }
  return apply(*find_operation(expr.text), expr, std::move(operands));
}

}  // namespace spmdrun
