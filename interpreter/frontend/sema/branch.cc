// `if`. A condition that is known picks its steps here. One that all ranks share makes each side a branch of the IR,
// and one that each decides by its own data predicates both.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

constexpr const char* kWouldWait = "ranks that took different branches could wait for each other for ever";

void require_one_truth(const ValueRef& condition, Span span) {
  Builder& builder = condition.builder();
  const std::string text(builder.sources.text(span));
  if (condition.is_number()) {
    if (condition.varying_axes() == 0) return;
    DiagnosticBuilder(builder, ErrorCode::kDiffersByRank,
                      "outside per_rank, a condition must be the same on every rank, but this one depends on the rank")
        .help("put this step under `- per_rank:`, where each rank may take its own branch")
        .raise();
  }
  builder.subject = {"if", {{condition.id(), span}}};
  const AxisSet unequal = builder.mesh().all_axes() & ~condition.layout().axes_where(Placement::kReplicated);
  if (unequal == 0) return;
  const int axis = axes_in(unequal)[0];
  const AxisSet varying = condition.varying_axes();
  DiagnosticBuilder error(builder, varying != 0 ? ErrorCode::kDiffersByRank : ErrorCode::kWrongPlacement,
                          fmt::format("a condition must be replicated, but {}", describe(condition, axis)));
  error.because(kWouldWait).trace(condition, axis);
  if (varying == 0) error.remedy_by_replicating("give every rank its value", condition, unequal).raise();
  error
      .help(fmt::format("make the ranks agree: all_reduce({0}, op=max{1}) is true if the condition is true on any "
                        "rank, and with op=min only if it is true on all ranks",
                        text, axis_option(builder.mesh(), varying)))
      .raise();
}

// If an `assume` is false, the ranks may disagree. So the run checks that claim here too, and they agree before they
// branch.
ValueRef agreed(const ValueRef& truth, Span span, int site) {
  Builder& builder = truth.builder();
  const AxisSet axes = builder.ancestry[truth.id()].assumed_axes;
  const std::string text(builder.sources.text(span));
  if (axes != 0 || builder.is_reference) builder.probe({op::Probe::kClaim, text, site}, truth);
  if (axes == 0) return truth;
  const ValueRef votes = place(truth, with_placement(truth.layout(), axes, Placement::partial(ReduceOp::kMax)));
  return communicate({CollectiveKind::kAllReduce, axes, ReduceOp::kMax}, {{votes, truth.layout(), text}})[0];
}

// A predicate stands where its condition is written, so that a message can point there.
ValueRef negated(const ValueRef& truth) {
  Builder& builder = truth.builder();
  const Location outside = builder.location();
  if (!truth.is_number()) builder.set_location(builder.graph.location(builder.graph.definer(truth.id())));
  ValueRef opposite = equal(truth, 0);
  builder.set_location(outside);
  return opposite;
}

std::string type_text(const Object& value) {
  if (!value.is_tensor()) return value.description();
  const ValueRef& tensor = value.term();
  return fmt::format("{} in {}, {}", value.description(), name_of(tensor.dtype()),
                     tensor.layout().placement_text(tensor.builder().mesh()));
}

}  // namespace

ValueRef Elaborator::decide(const Argument& condition, int site) {
  set_location(condition.span);
  const ValueRef& term = condition.value.term();
  require_one_truth(term, condition.span);
  ValueRef truth = term.dtype() == DType::kBool ? term : map(ElementwiseOp::kNotEqual, {term, 0});
  if (truth.is_number()) return truth;
  return builder.emit(op::Item{}, {agreed(truth, condition.span, site)},
                      {DType::kBool, Layout::replicated(builder.mesh(), {}), true});
}

std::optional<ValueRef> Elaborator::own_truth(const Argument& condition) {
  const Mesh& mesh = builder.mesh();
  const ValueRef& term = condition.value.term();
  // The IR's branches are taken by all ranks, so only all can decide one.
  const bool is_shared = term.is_number() ? term.varying_axes() == 0
                                          : builder.active().is_all() && !builder.predicate() &&
                                                term.layout().axes_where(Placement::kReplicated) == mesh.all_axes();
  if (is_shared || !at_.per_rank ||
      (!term.is_number() && !term.layout().holders(mesh).includes(mesh, builder.active())))
    return std::nullopt;
  set_location(condition.span);
  const ValueRef piece = on_active_ranks(as_pieces(as_tensor(term)));
  const ValueRef own =
      place(piece, with_placement(piece.layout(), piece.layout().axes_where(Placement::kOn), Placement::varying()));
  return own.dtype() == DType::kBool ? pass_through(own) : map(ElementwiseOp::kNotEqual, {own, 0});
}

Object Elaborator::evaluate_branches(const ValueRef& is_true, Span span, const std::function<Argument()>& if_true,
                                     const std::function<Argument()>& if_false) {
  // No value can be called this, and a message reads well with it.
  const std::string name = "the result";
  set_location(span);
  run_branches(
      is_true, [&] { assign(name, if_true().value); }, [&] { assign(name, if_false().value); }, {name}, {name});
  return std::move(at_.scope->extract(name).mapped());
}

void Elaborator::run_if(const syntax::Step& step) {
  const Argument condition{evaluate_condition(step.values[0]), step.values[0].span};
  if (const std::optional<bool> holds = known_truth(condition)) {
    run_steps(*holds ? step.body : step.otherwise);
    return;
  }
  const Argument scalar = scalar_condition(condition);
  if (const std::optional<RankSet> ranks = ranks_where(scalar.value.term())) throw MustDiverge{ranks->table()};
  const std::optional<ValueRef> own = own_truth(scalar);
  const ValueRef is_true = own ? *own : decide(scalar, step.values[0].site);
  const std::set<std::string> names = names_bound_by(step);
  const Liveness::Names& needed = liveness_.after(step, at_.function != nullptr ? at_.function->body : own_steps());
  std::set<std::string> live = names;
  std::erase_if(live, [&](const std::string& name) { return !needed.contains(name); });
  for (const std::string& name : live) {
    if (!at_.scope->contains(name) && params_.contains(name)) assign(name, look_up({name, step.span}));
  }
  set_location(step.span);
  run_branches(
      is_true, [&] { run_steps(step.body); }, step.otherwise.empty() ? Side() : [&] { run_steps(step.otherwise); },
      names, live);
}

Elaborator::State Elaborator::run_branch(const ValueRef& condition, const Side& side,
                                         const std::set<std::string>& live) {
  const Location location = builder.location();
  if (!condition.is_number()) {
    {
      set_location(builder.graph.location(builder.graph.definer(condition.id())).span);
      const PredicateGuard guard(condition);
      side();
    }
    builder.set_location(location);
    return state_of(live);
  }
  begin_branch(condition);
  try {
    side();
  } catch (const MustUnroll&) {
    throw;
  } catch (...) {
    // Checking goes on after an error, and must find the regions in order.
    end_branch(builder, {});
    throw;
  }
  builder.set_location(location);
  State state = state_of(live);
  std::vector<Object> values;
  for (const auto& entry : state) values.push_back(entry.second);
  const Object all = Object::list(std::move(values));
  const std::vector<ValueRef> inside = all.terms();
  const std::vector<ValueRef> outside = end_branch(builder, inside);
  for (size_t i = 0; i < inside.size(); ++i) {
    if (inside[i].id() != outside[i].id()) gradient_probes_.carry(inside[i].id(), outside[i].id());
  }
  const Object results = all.with_terms(outside);
  auto result = results.items().begin();
  for (auto& entry : state) entry.second = *result++;
  return state;
}

void Elaborator::run_branches(const ValueRef& is_true, const Side& if_true, const Side& if_false,
                              const std::set<std::string>& names, const std::set<std::string>& live) {
  const size_t earlier_errors = errors.size();
  const State before = state_of(names);
  State first = run_branch(is_true, if_true, live);
  restore(names, before);
  State second = if_false ? run_branch(negated(is_true), if_false, live) : state_of(live);
  restore(names, before);
  if (errors.size() > earlier_errors) throw AlreadyDiagnosed();

  // The side that leaves a name unbound gives the other's value in its place, and a number says not to read that.
  for (const std::string& name : live) {
    const std::string key = bound_key(name);
    if (first.contains(name) == second.contains(name) && !first.contains(key) && !second.contains(key)) {
      at_.scope->erase(key);
      continue;
    }
    for (State* side : {&first, &second})
      side->try_emplace(key, ValueRef(builder, Scalar::truth(side->contains(name))));
    if (first.contains(name)) second.try_emplace(name, first[name]);
    if (second.contains(name)) first.try_emplace(name, second[name]);
  }
  if (!std::ranges::equal(first, second, {}, &State::value_type::first, &State::value_type::first)) {
    refuse_unless_unrolled(
        is_true, {ErrorCode::kBadArgument,
                  "a codec that keeps state between calls cannot run under a condition that depends on a tensor",
                  builder.location().span,
                  "move that step out of the `if`, or use a codec other than powersgd, without `feedback`"});
  }
  for (const auto& [name, value] : first) {
    Object merged = merge(is_true, name, value, second.at(name));
    merged_names_.insert(name);
    if (name[0] == kMemoryPrefix) {
      step_memory_[name.substr(1)] = merged.term();
    } else {
      (*at_.scope)[name] = std::move(merged);
    }
  }
}

Object Elaborator::merge(const ValueRef& is_true, const std::string& name, const Object& a, const Object& b) {
  if (a.kind() == Object::kBroken || b.kind() == Object::kBroken) return {};
  if (a.kind() == Object::kTerm && b.kind() == Object::kTerm) {
    if (is_same_value(a.term(), b.term())) return a;
    if (const std::optional<ValueRef> merged = merge_branches(is_true, a.term(), b.term())) {
      gradient_probes_.merge({a.term(), b.term()}, *merged);
      return Object(*merged).with_size_factor(a.size_factor().axes != 0 ? a.size_factor() : b.size_factor());
    }
  } else if (a.kind() == b.kind() && a.has_form_of(b)) {
    if (a.kind() == Object::kHandle) return a;
    std::vector<Object> items;
    for (size_t i = 0; i < a.items().size(); ++i) {
      const Builder::ActiveGuard guard(builder, a.kind() == Object::kByRank ? a.ranks()[i] : builder.active());
      items.push_back(merge(is_true, a.is_tree() ? name + a.path_of(i) : name, a.items()[i], b.items()[i]));
    }
    return a.with_items(std::move(items));
  } else if (a.is_tree() != b.is_tree() && (a.is_tree() ? b : a).is_number()) {
    // The state of an optimizer starts as one 0 for a whole tree.
    const Object& tree = a.is_tree() ? a : b;
    const Object& number = a.is_tree() ? b : a;
    const Object zeros = tree.map_terms([&](const ValueRef& /*leaf*/) { return number.term(); });
    if (number.term().is_known_to_be(0)) return merge(is_true, name, a.is_tree() ? a : zeros, a.is_tree() ? zeros : b);
  }
  if (a.kind() == Object::kByRank || b.kind() == Object::kByRank) {
    const syntax::Word word{name, builder.location().span};
    const Object own = own_value(a, word);
    return merge(is_true, name, own, own_value(b, word));
  }
  if (a.has_handles() || b.has_handles()) {
    refuse_unless_unrolled(
        is_true,
        {ErrorCode::kMissingWait,
         fmt::format("{} holds a different handle depending on this condition, which depends on a tensor", name),
         builder.location().span, "wait for the call in the branch that starts it, or start it before the `if`"});
  }
  refuse_unless_unrolled(
      is_true, {ErrorCode::kWrongType,
                fmt::format("{} is {} if this condition holds, and otherwise {}", name, type_text(a), type_text(b)),
                builder.location().span,
                "the condition depends on a tensor, so both branches have to give the same shape, type and placement, "
                "lists of the same length, and records with their fields in the same order"});
}

void Elaborator::require_bound(const syntax::Word& name) {
  if (merged_names_.empty() || role_ != kRanks) return;
  const auto is_bound = at_.scope->find(bound_key(name.text));
  if (is_bound == at_.scope->end()) return;
  set_location(name.span);
  assert_that({ErrorCode::kUnknownName,
               fmt::format("nothing is named {} here, because the branch that assigns it has not run", name.text),
               "give it a value before the `if`, or under `else`"},
              is_bound->second.term());
}

}  // namespace spmdrun
