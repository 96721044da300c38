// Names that different ranks have bound at different steps.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "ops/primitives/primitives.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

using RankObjects = std::vector<std::pair<RankSet, Object>>;

// A kByRank among them gives way to its own alternatives.
RankObjects flattened(const Mesh& mesh, const RankObjects& alternatives) {
  RankObjects flat;
  for (const auto& [ranks, object] : alternatives) {
    if (object.kind() != Object::kByRank) flat.emplace_back(ranks, object);
    for (size_t i = 0; object.kind() == Object::kByRank && i < object.items().size(); ++i) {
      const RankSet both = ranks.intersection(mesh, object.ranks()[i]);
      if (!both.empty()) flat.emplace_back(both, object.items()[i]);
    }
  }
  return flat;
}

// For each rank, the position of its alternative, or -1.
Extent positions_in(const Mesh& mesh, const RankObjects& alternatives) {
  std::vector<RankSet> sets;
  sets.reserve(alternatives.size());
  for (const auto& alternative : alternatives) sets.push_back(alternative.first);
  return positions_among(mesh, sets);
}

RankSet unbound_ranks(const Builder& builder, const RankObjects& alternatives) {
  const Extent positions = positions_in(builder.mesh(), alternatives);
  return RankSet::where(builder.mesh(), positions.axes(), [&](int rank) { return positions.at(rank) < 0; })
      .intersection(builder.mesh(), builder.active());
}

// Makes tensors of the numbers among them, as the two sides of any `if` do. False if they have no common type.
bool give_one_type(std::vector<Alternative>& terms) {
  Builder& builder = terms[0].second.builder();
  const auto tensor = std::ranges::find_if(terms, [](const Alternative& one) { return !one.second.is_number(); });
  if (tensor == terms.end()) return true;
  const Alternative model = *tensor;
  for (auto& [ranks, term] : terms) {
    const Builder::ActiveGuard guard(builder, ranks);
    if (term.is_number()) term = as_pieces(term);
    if (term.is_known_to_be(0)) {
      const Shape shape = model.second.layout().local_shape(model.first.first());
      term = fill(builder, 0, model.second.dtype(), Layout::replicated(builder.mesh(), shape));
    } else if (term.is_number() && model.second.ndim() == 0 && is_float(model.second.dtype())) {
      term = convert_to(term, model.second.dtype());
    } else if (term.is_number()) {
      term = as_tensor(term);
    }
    if (term.dtype() != model.second.dtype() || term.ndim() != model.second.ndim()) return false;
  }
  return true;
}

// A known truth value that differs between the active ranks, and that the present step has made `number` of.
std::optional<Extent> test_of_rank_in(const Builder& builder, const ValueRef& number) {
  const Graph& graph = builder.graph;
  if (number.is_known()) return std::nullopt;
  const Span step = graph.location(graph.definer(number.id())).step;
  for (std::vector<ValueId> pending = {number.id()}; !pending.empty();) {
    const Instruction& definer = graph.definer(pending.back());
    pending.pop_back();
    if (const auto* literal = std::get_if<op::Literal>(&definer.op);
        literal != nullptr && literal->value.at(0).dtype() == DType::kBool) {
      const PerRank<Scalar> own = builder.active().project(graph.mesh, literal->value);
      if (!own.same_everywhere())
        return Extent::tabulate(graph.mesh, own.axes(), [&](int rank) { return own.at(rank).as_integer(); });
    }
    if (std::holds_alternative<op::Elementwise>(definer.op) && graph.location(definer).step == step &&
        pending.size() < 64)
      pending.insert(pending.end(), definer.operands.begin(), definer.operands.end());
  }
  return std::nullopt;
}

// What all the alternatives say of their pieces along other axes still holds of the one value.
ValueRef placed_like_all(const ValueRef& selected, const std::vector<Alternative>& terms) {
  const Mesh& mesh = selected.builder().mesh();
  const Layout& model = terms[0].second.layout();
  std::vector<int> axes = axes_in(model.axes_where(Placement::kPartial));
  for (const Dim& dim : model.dims) {
    for (const Cut& cut : dim.cuts) axes.insert(axes.begin(), cut.axis);
  }
  Layout layout = selected.layout();
  for (const int axis : axes) {
    const auto agrees = [&](const Alternative& one) {
      return !has_axis(one.first.axes(), axis) && one.second.placement(axis) == model.placements[axis];
    };
    if (!std::ranges::all_of(terms, agrees) || layout.placements[axis].kind != Placement::kVarying) continue;
    layout = join_pieces(mesh, layout, axis, model.placements[axis]).value_or(layout);
  }
  return place(selected, std::move(layout));
}

}  // namespace

std::optional<Object> Elaborator::select_term_by_rank(const std::vector<RankObject>& alternatives, bool is_on_all) {
  const Object& first = alternatives[0].second;
  std::vector<Alternative> terms;
  terms.reserve(alternatives.size());
  for (const auto& [ranks, object] : alternatives) terms.emplace_back(ranks, object.term());
  const auto is_first = [&](const Alternative& one) { return is_same_value(one.second, first.term()); };
  if (is_on_all && std::ranges::all_of(terms, is_first)) return first;
  // Every rank has every number, so one that some lack becomes a tensor.
  if (!is_on_all && first.is_number()) terms[0].second = as_tensor(first.term());
  if (!give_one_type(terms)) return std::nullopt;
  const ValueRef selected = select_by_rank(terms);
  if (selected.is_number()) return selected;
  std::optional<ValueRef> held = only_on(selected, holders_of(terms));
  if (!held) return std::nullopt;
  held = placed_like_all(*held, terms);
  std::vector<ValueRef> values;
  auto& origins = builder.alternatives[held->id()];
  for (const auto& [ranks, term] : terms) {
    origins.emplace_back(ranks, term.id());
    values.push_back(term);
  }
  gradient_probes_.merge(values, *held);
  return *held;
}

std::optional<Object> Elaborator::select_object_by_rank(const std::vector<RankObject>& alternatives, bool is_on_all) {
  const Object& first = alternatives[0].second;
  const auto all_are = [&](const auto& test) { return std::ranges::all_of(alternatives, test, &RankObject::second); };
  if (all_are([](const Object& one) { return one.kind() == Object::kTerm; }))
    return select_term_by_rank(alternatives, is_on_all);
  if (first.kind() == Object::kTerm || !all_are([&](const Object& one) { return first.has_form_of(one); }))
    return std::nullopt;
  if (!first.is_tree() && !is_on_all) return std::nullopt;
  if (first.kind() == Object::kHandle) return first;
  charge(std::ssize(first.items()) / 8, at_.step);
  std::vector<Object> items;
  for (size_t i = 0; i < first.items().size(); ++i) {
    std::vector<RankObject> own;
    own.reserve(alternatives.size());
    for (const auto& [ranks, object] : alternatives) own.emplace_back(ranks, object.items()[i]);
    std::optional<Object> item = select_object_by_rank(own, is_on_all);
    if (!item) return std::nullopt;
    items.push_back(std::move(*item));
  }
  return first.with_items(std::move(items));
}

Object Elaborator::merge_by_rank(const std::vector<RankObject>& given) {
  const std::vector<RankObject> alternatives = flattened(builder.mesh(), given);
  if (std::ranges::any_of(alternatives, [](const RankObject& one) { return one.second.kind() == Object::kBroken; }))
    return {};
  if (unbound_ranks(builder, alternatives).empty()) {
    if (std::optional<Object> merged = select_object_by_rank(alternatives, /*is_on_all=*/true))
      return std::move(*merged);
  }
  std::vector<RankSet> sets;
  std::vector<Object> items;
  for (const auto& [ranks, object] : alternatives) {
    sets.push_back(ranks);
    items.push_back(object);
  }
  has_names_by_rank_ = true;
  return Object::by_rank(std::move(sets), std::move(items));
}

Object Elaborator::own_value(const Object& value, const syntax::Word& name) {
  if (value.kind() != Object::kByRank) return value;
  const Mesh& mesh = builder.mesh();
  const std::vector<RankObject> alternatives = flattened(mesh, {{builder.active(), value}});
  const RankSet unbound = unbound_ranks(builder, alternatives);
  if (unbound.empty() && alternatives.size() == 1) return alternatives[0].second;
  if (unbound.empty() && at_.per_rank) throw MustDiverge{positions_in(mesh, alternatives)};
  for (const auto& alternative : alternatives) {
    if (at_.per_rank || !alternative.second.has_handles()) continue;
    refuse(ErrorCode::kMissingWait, name.span,
           fmt::format("{} is a handle that only {} started, so only per_rank code can wait for it", name.text,
                       alternative.first.to_string(mesh)),
           "wait for it inside the per_rank block");
  }
  if (unbound.empty()) {
    const auto describe = [&](const RankObject& one) {
      const std::string type = one.second.is_tensor() ? fmt::format(" in {}", name_of(one.second.term().dtype())) : "";
      return fmt::format("{}{} on {}", one.second.description(), type, one.first.to_string(mesh));
    };
    refuse(
        ErrorCode::kDiffersByRank, name.span,
        fmt::format("{} is {}, but {}, so only per_rank code can use it", name.text, describe(alternatives[0]),
                    describe(alternatives.back())),
        "give it the same type and number of dimensions on all ranks, and give lists and records the same structure");
  }
  if (!alternatives.empty() && (!at_.per_rank || at_.takes_one_holder)) {
    set_location(name.span);
    if (std::optional<Object> held = select_object_by_rank(alternatives, /*is_on_all=*/false)) return std::move(*held);
  }
  refuse(ErrorCode::kNotOnThisRank, name.span,
         fmt::format("{} does not exist on {}, because the branch that assigns it has not run there", name.text,
                     unbound.to_string(mesh)),
         "use it under the same condition, or give it a value on the other ranks too, before the `if` or under `else`");
}

void Elaborator::keep_own_alternatives() {
  if (!has_names_by_rank_) return;
  for (auto entry = at_.scope->begin(); entry != at_.scope->end();) {
    Object& value = entry->second;
    if (value.kind() == Object::kByRank) {
      const std::vector<RankObject> own = flattened(builder.mesh(), {{builder.active(), value}});
      if (own.empty()) {
        entry = at_.scope->erase(entry);
        continue;
      }
      if (own[0].first == builder.active()) value = own[0].second;
    }
    ++entry;
  }
}

// Outside the block, the placement on(i) says that only some ranks have a value.
void Elaborator::place_names_of_some_ranks(std::span<const syntax::Step> steps) {
  for (const std::string& name : names_bound_by(steps)) {
    const auto bound = at_.scope->find(name);
    if (bound == at_.scope->end() || bound->second.kind() != Object::kByRank) continue;
    const std::vector<RankObject> alternatives = flattened(builder.mesh(), {{builder.active(), bound->second}});
    if (unbound_ranks(builder, alternatives).empty()) continue;
    if (std::optional<Object> held = select_object_by_rank(alternatives, /*is_on_all=*/false))
      bound->second = std::move(*held);
  }
}

std::optional<PerRank<Scalar>> Elaborator::number_by_rank(const ValueRef& number) const {
  // With `rank() == 0 and i % 100 == 0`, the loop can stay a loop if rank 0 takes the step by itself.
  if (const std::optional<Extent> test = test_of_rank_in(builder, number)) throw MustDiverge{*test};
  try {
    return builder.active().project(builder.mesh(), known_value(number));
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

void Elaborator::diverge_on(const Object& value) const {
  if (!at_.per_rank) return;
  for (const ValueRef& term : value.terms()) {
    if (!term.is_number() || term.varying_axes() == 0) continue;
    const PerRank<Scalar> known = builder.active().project(builder.mesh(), known_value(term));
    const auto key =
        Extent::tabulate(builder.mesh(), known.axes(), [&](int rank) { return known.at(rank).as_integer(); });
    if (!key.same_everywhere()) throw MustDiverge{key};
  }
}

}  // namespace spmdrun
