// `a if c else b`, `and`, `or` and `not`.
#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

bool is_same_word(const Object& a, const Object& b) {
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Object::kTerm) {
    return a.term().is_known() && b.term().is_known() && (a.term().varying_axes() | b.term().varying_axes()) == 0 &&
           a.term().known().at(0) == b.term().known().at(0);
  }
  return a.text() == b.text() && std::ranges::equal(a.items(), b.items(), is_same_word);
}

// The item of `other` that goes with an item of `tree`, or null.
const Object* counterpart(const Object& tree, size_t item, const Object& other) {
  return tree.kind() == Object::kList ? &other.items()[item] : other.field(tree.fields()[item]);
}

// Whether they are trees with the same structure and words, whose other leaves pass `test` in pairs.
bool leaves_match(const Object& a, const Object& b, const std::function<bool(const ValueRef&, const ValueRef&)>& test) {
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Object::kTerm) return test(a.term(), b.term());
  if (a.kind() == Object::kHandle) return a.handle() == b.handle();
  if (!a.is_tree()) return is_same_word(a, b);
  if (a.items().size() != b.items().size()) return false;
  for (size_t i = 0; i < a.items().size(); ++i) {
    const Object* other = counterpart(a, i, b);
    if (other == nullptr || !leaves_match(a.items()[i], *other, test)) return false;
  }
  return true;
}

bool has_one_element(const ValueRef& x, bool per_rank) {
  return std::ranges::all_of(x.layout().dims, [&](const Dim& dim) {
    return std::ranges::all_of((per_rank ? dim.local() : dim.whole).entries(), [](int64_t size) { return size == 1; });
  });
}

// `where` would broadcast tensors of two shapes, and so give neither of them.
bool have_one_shape(const ValueRef& a, const ValueRef& b) {
  if (a.is_number() || b.is_number()) return true;
  const Builder& builder = a.builder();
  return std::ranges::equal(a.layout().dims, b.layout().dims, [&](const Dim& x, const Dim& y) {
    return builder.location().per_rank ? x.local().equals(builder.mesh(), y.local())
                                       : x.whole.equals(builder.mesh(), y.whole);
  });
}

}  // namespace

std::optional<bool> Elaborator::known_truth(const Argument& condition) {
  const Object& value = condition.value;
  if (value.is_tree()) return !value.items().empty();
  require_no_handle(value, condition.span, setup_.sources);
  if (value.kind() == Object::kWord) return !is_none(value) && !value.text().empty();
  const ValueRef& term = value.term();
  if (term.is_known()) {
    const auto holds = [](const Scalar& entry) { return entry.as_real() != 0; };
    if (std::ranges::all_of(term.known().entries(), holds)) return true;
    if (std::ranges::none_of(term.known().entries(), holds)) return false;
    return std::nullopt;
  }
  if (!has_one_element(term, at_.per_rank)) {
    refuse(ErrorCode::kBadArgument, condition.span,
           fmt::format("a condition must be a single truth value, but {} has shape {}",
                       setup_.sources.text(condition.span), term.layout().shape_text()),
           "to work element by element, write a & b, a | b, ~a or where(c, a, b); to get a single value, write any(c) "
           "or all(c)");
  }
  return std::nullopt;
}

// A tensor with one element, without its dimensions.
Argument Elaborator::scalar_condition(const Argument& condition) {
  if (condition.value.term().ndim() == 0) return condition;
  set_location(condition.span);
  return {invoke(builder, *find_operation("squeeze"), {condition}, {step_memory_, ""}), condition.span};
}

Object Elaborator::choose(const Argument& condition, const syntax::Expr& whole,
                          const std::function<Argument()>& if_true, const std::function<Argument()>& if_false) {
  if (const std::optional<bool> holds = known_truth(condition)) return (*holds ? if_true() : if_false()).value;
  const Argument scalar = scalar_condition(condition);
  const ValueRef& term = scalar.value.term();
  if (const std::optional<RankSet> ranks = ranks_where(term))
    return choose_by_rank(*ranks, whole.span, if_true, if_false);
  const bool is_shared = term.is_number()
                             ? !at_.per_rank || term.varying_axes() == 0
                             : builder.active().is_all() && !builder.predicate() &&
                                   term.layout().axes_where(Placement::kReplicated) == builder.mesh().all_axes();
  if (!is_shared) return choose_by_data(scalar, whole, if_true, if_false);
  return evaluate_branches(decide(scalar, whole.items[0].site), whole.span, if_true, if_false);
}

std::optional<RankSet> Elaborator::ranks_where(const ValueRef& condition) const {
  if (!at_.per_rank || !condition.is_number() || condition.varying_axes() == 0) return std::nullopt;
  const std::optional<PerRank<Scalar>> known = number_by_rank(condition);
  if (!known) return std::nullopt;
  return RankSet::where(builder.mesh(), known->axes(), [&](int rank) { return known->at(rank).as_real() != 0; })
      .intersection(builder.mesh(), builder.active());
}

Object Elaborator::choose_by_rank(const RankSet& where_true, Span span, const std::function<Argument()>& if_true,
                                  const std::function<Argument()>& if_false) {
  std::vector<RankObject> sides;
  for (const bool holds : {true, false}) {
    const RankSet ranks = holds ? where_true : builder.active().without(builder.mesh(), where_true);
    const Builder::ActiveGuard guard(builder, ranks);
    sides.emplace_back(ranks, (holds ? if_true() : if_false()).value);
  }
  set_location(span);
  std::optional<Object> chosen = select_object_by_rank(sides, /*is_on_all=*/true);
  if (!chosen) throw MustDiverge{where_true.table()};
  return std::move(*chosen);
}

bool Elaborator::are_alike(const Object& a, const Object& b) {
  return leaves_match(a, b, [](const ValueRef& x, const ValueRef& y) {
    return have_one_shape(x, y) &&
           (x.is_number() || y.is_number() || !is_float(x.dtype()) || !is_float(y.dtype()) || x.dtype() == y.dtype());
  });
}

Object Elaborator::choose_by_data(const Argument& condition, const syntax::Expr& whole,
                                  const std::function<Argument()>& if_true, const std::function<Argument()>& if_false) {
  const int first = builder.next_instruction();
  const std::optional<ValueRef> own = own_truth(condition);
  const auto side = [&](bool holds) {
    if (!own) return holds ? if_true() : if_false();
    set_location(condition.span);
    const PredicateGuard guard(holds ? *own : equal(*own, 0));
    return holds ? if_true() : if_false();
  };
  const Argument a = side(true);
  const Argument b = side(false);
  // Not every rank has this condition, so it cannot say whether they communicate. This refuses it.
  const auto communicates = [](const Instruction& one) { return std::holds_alternative<op::Collective>(one.op); };
  if (!own && std::ranges::any_of(std::span(builder.graph.instructions).subspan(first), communicates))
    decide(condition, whole.items[0].site);
  set_location(whole.span);
  if (!leaves_match(a.value, b.value, have_one_shape)) {
    refuse(
        ErrorCode::kShapeMismatch, whole.span,
        fmt::format("this gives either {} or {}, but the two must match", a.value.description(), b.value.description()),
        "each rank decides the condition from its own data, so give both sides the same structure and shapes");
  }
  if (!own) return select_leaves(condition, a, b, whole.span);
  const Builder::ScopeGuard scope(builder, Scope::kMerge, "if");
  return select_leaves({*own, condition.span}, a, b, whole.span);
}

Object Elaborator::select_leaves(const Argument& condition, const Argument& a, const Argument& b, Span span) {
  if (!leaves_match(a.value, b.value, [](const ValueRef& /*a*/, const ValueRef& /*b*/) { return true; })) {
    refuse(ErrorCode::kBadArgument, span,
           fmt::format("some ranks would have {} here, but others would have {}, and the two do not match",
                       a.value.description(), b.value.description()),
           "all ranks run the same step, so give the value the same structure on every rank");
  }
  const std::function<Object(const Object&, const Object&)> select = [&](const Object& x, const Object& y) -> Object {
    if (x.kind() == Object::kWord || x.kind() == Object::kHandle) return x;
    if (x.is_tree()) {
      std::vector<Object> items;
      items.reserve(x.items().size());
      for (size_t i = 0; i < x.items().size(); ++i) items.push_back(select(x.items()[i], *counterpart(x, i, y)));
      return x.with_items(std::move(items));
    }
    charge(1, span);
    ValueRef chosen =
        invoke(builder, *find_operation("where"), {condition, {x, a.span}, {y, b.span}}, {step_memory_, ""}).term();
    // A number has one type on all ranks and in all iterations, and it is a bool only if both sides are.
    const bool is_truth = x.term().dtype() == DType::kBool && y.term().dtype() == DType::kBool;
    if (chosen.is_number() && (is_truth || chosen.is_known())) chosen = is_truth ? chosen > 0 : chosen + 0;
    return Object(chosen).with_size_factor(x.size_factor().axes != 0 ? x.size_factor() : y.size_factor());
  };
  return select(a.value, b.value);
}

Object Elaborator::evaluate_conditional(const syntax::Expr& expr, Evaluator evaluate_side) {
  const auto side = [&](size_t i) { return Argument{(this->*evaluate_side)(expr.items[i]), expr.items[i].span}; };
  return choose(
      {evaluate_condition(expr.items[0]), expr.items[0].span}, expr, [&] { return side(1); }, [&] { return side(2); });
}

// Only its truth matters, so the operands of `and` and `or` need not be alike.
Object Elaborator::evaluate_condition(const syntax::Expr& expr) {
  if (expr.kind != syntax::Expr::kBinary || !is_among(expr.text, {"and", "or"})) return evaluate(expr);
  const PositionGuard guard(*this, expr.span);
  const auto truth = [&](size_t i) -> Argument {
    const Argument operand{evaluate_condition(expr.items[i]), expr.items[i].span};
    if (const std::optional<bool> holds = known_truth(operand))
      return {ValueRef(builder, Scalar::truth(*holds)), operand.span};
    Argument scalar = scalar_condition(operand);
    if (scalar.value.term().dtype() == DType::kBool) return scalar;
    return {apply(*find_operation("!="), expr, {scalar, {number(builder, 0), operand.span}}), operand.span};
  };
  const Argument first = truth(0);
  const std::function<Argument()> left = [&]() -> const Argument& { return first; };
  const std::function<Argument()> right = [&] { return truth(1); };
  return expr.text == "and" ? choose(first, expr, right, left) : choose(first, expr, left, right);
}

// As in Python, `and` and `or` give one of their operands.
Object Elaborator::evaluate_logical(const syntax::Expr& expr) {
  if (expr.text.starts_with("is")) {
    const bool is_left_out = is_none(evaluate_argument(expr.items[0]));
    return ValueRef(builder, Scalar::truth(is_left_out == (expr.text == "is")));
  }
  const bool is_not = expr.kind == syntax::Expr::kUnary;
  const Argument first{is_not ? evaluate_condition(expr.items[0]) : evaluate(expr.items[0]), expr.items[0].span};
  if (is_not) {
    if (const std::optional<bool> holds = known_truth(first)) return ValueRef(builder, Scalar::truth(!*holds));
    return apply(*find_operation("=="), expr, {scalar_condition(first), {number(builder, 0), expr.span}});
  }
  // Both operands may be the result, so single bools lose the dimensions in which they might differ.
  const auto plain = [&](const Argument& x) {
    const bool is_truth = first.value.is_tensor() && x.value.is_tensor() && x.value.term().dtype() == DType::kBool;
    return is_truth && has_one_element(x.value.term(), at_.per_rank) ? scalar_condition(x) : x;
  };
  const std::function<Argument()> left = [&] { return plain(first); };
  const std::function<Argument()> right = [&] { return plain({evaluate(expr.items[1]), expr.items[1].span}); };
  return expr.text == "and" ? choose(first, expr, right, left) : choose(first, expr, left, right);
}

}  // namespace spmdrun
