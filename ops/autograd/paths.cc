// Which values a gradient can flow through.
#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "ops/autograd/gradient.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

bool is_received(const Graph& graph, ValueId value) {
  const auto* collective = std::get_if<op::Collective>(&graph.definer(value).op);
  return collective != nullptr && collective->is_message;
}

// Whether it has just the elements of its operands.
bool hands_on(const Op& op) {
  return std::holds_alternative<op::View>(op) || std::holds_alternative<op::SelectByRank>(op) ||
         is_formula(op, ElementwiseOp::kCopy);
}

// Whether `test` holds for the value, or for one that was handed on as it.
bool any_origin(const Graph& graph, ValueId value, const std::function<bool(ValueId)>& test) {
  std::unordered_set<ValueId> seen;
  for (std::vector<ValueId> pending = {value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    if (test(next)) return true;
    const Instruction& definer = graph.definer(next);
    if (hands_on(definer.op)) pending.insert(pending.end(), definer.operands.begin(), definer.operands.end());
  }
  return false;
}

// Per-rank code that asks for the gradient of what it received, or that receives a gradient, sends those back itself.
// Such a schedule must mean the same whether or not its ranks happen to be at one step.
std::set<ValueId> received_targets(const Graph& graph, const std::vector<ValueId>& targets) {
  std::set<ValueId> received;
  for (const ValueId target : targets) {
    any_origin(graph, target, [&](ValueId origin) {
      if (is_received(graph, origin)) received.insert(origin);
      return false;
    });
  }
  return received;
}

bool is_sent_gradient(const Graph& graph, ValueId received) {
  const Instruction& message = graph.definer(received);
  return any_origin(graph, message.operands[received - message.results[0]],
                    [&](ValueId origin) { return graph.location(graph.definer(origin)).backward; });
}

// Those of gradient_sources() that the active ranks get to. Nothing comes back from `stops`.
std::vector<ValueId> sources_on_active_ranks(Builder& builder, ValueId value, bool per_rank,
                                             const std::set<ValueId>& stops) {
  std::vector<ValueId> sources = gradient_sources(builder, value, per_rank);
  if (sources.empty()) return sources;
  if (is_received(builder.graph, value)) {
    const bool stays =
        !crosses_messages(builder) || stops.contains(value) || (per_rank && is_sent_gradient(builder.graph, value));
    return stays ? std::vector<ValueId>() : sources;
  }
  if (builder.active().is_all()) return sources;
  const Op& op = builder.graph.definer(value).op;
  const auto* select = std::get_if<op::SelectByRank>(&op);
  if (select == nullptr) return sources;
  const Extent own = builder.active().project(builder.mesh(), select->operand);
  std::vector<ValueId> selected;
  for (const int64_t position : std::set<int64_t>(own.entries().begin(), own.entries().end())) {
    if (position >= 0) selected.push_back(sources[position]);
  }
  return selected;
}

// Everything that the gradients of `roots` flow to, among what instructions from `earliest` on have made.
std::vector<ValueId> reach(Builder& builder, std::vector<ValueId> roots, int earliest, bool per_rank,
                           const std::set<ValueId>& stops = {}) {
  std::unordered_set<ValueId> seen;
  while (!roots.empty()) {
    const ValueId value = roots.back();
    roots.pop_back();
    if (builder.graph.values[value].definer < earliest || !seen.insert(value).second) continue;
    for (const ValueId source : sources_on_active_ranks(builder, value, per_rank, stops)) roots.push_back(source);
  }
  std::vector<ValueId> reached(seen.begin(), seen.end());
  std::ranges::sort(reached);
  return reached;
}

int earliest_definer(const Graph& graph, const std::vector<ValueId>& values) {
  return graph.values[*std::ranges::min_element(values)].definer;
}

void note_open_loops(Builder& builder, const std::vector<ValueId>& reached, const std::vector<ValueId>& targets) {
  std::map<int, std::vector<ValueId>> carried;
  for (const ValueId value : reached) {
    const auto* begin = std::get_if<op::For>(&builder.graph.definer(value).op);
    if (begin != nullptr && builder.graph.regions[begin->body].is_open())
      carried[builder.graph.values[value].definer].push_back(value);
  }
  for (auto& [begin, values] : carried) builder.gradients_in_loops.push_back({begin, targets, std::move(values)});
}

ValueId next_value(const Graph& graph, ValueId carried) {
  const Instruction& begin = graph.definer(carried);
  return graph.instructions[graph.body(begin).end].operands[carried - begin.results[1]];
}

// Whether one iteration makes a carried value from what becomes a carried target in the next.
bool feeds_on_carried_target(Builder& builder, const GradientInLoop& use) {
  const Graph& graph = builder.graph;
  std::map<ValueId, ValueId> target_of_next;
  for (const ValueId target : use.targets) {
    if (graph.values[target].definer != use.loop_begin) continue;
    const ValueId next = next_value(graph, target);
    const bool is_made_inside = graph.values[next].definer > use.loop_begin;
    if (!is_made_inside || target_of_next.emplace(next, target).first->second != target) return true;
  }
  std::vector<ValueId> roots;
  for (const ValueId carried : use.carried) {
    const ValueId next = next_value(graph, carried);
    if (target_of_next.contains(next) && target_of_next[next] != carried) return true;
    for (const ValueId source : gradient_sources(builder, next, false)) roots.push_back(source);
  }
  const std::vector<ValueId> reached = reach(builder, std::move(roots), use.loop_begin + 1, false);
  return std::ranges::any_of(reached, [&](ValueId value) { return target_of_next.contains(value); });
}

bool feeds_on_earlier_target(Builder& builder, const GradientInLoop& use) {
  std::vector<ValueId> earlier = use.targets;
  std::erase_if(earlier, [&](ValueId target) { return builder.graph.values[target].definer >= use.loop_begin; });
  if (earlier.empty()) return false;
  const std::vector<ValueId> reached = reach(builder, use.carried, earliest_definer(builder.graph, earlier), false);
  note_open_loops(builder, reached, earlier);
  return std::ranges::any_of(earlier, [&](ValueId target) { return std::ranges::binary_search(reached, target); });
}

// The values that a name had in the branches, before `merged` took their place.
void add_merged_values(const Builder& builder, ValueId merged, bool with_earlier, std::vector<ValueId>& values) {
  const Graph& graph = builder.graph;
  for (const ValueId source : gradient_sources(builder, merged, false)) {
    const Instruction& definer = graph.definer(source);
    const bool ends_branch = std::holds_alternative<op::EndIf>(definer.op);
    const bool is_merged = graph.scopes[definer.scope].kind == Scope::kMerge;
    if (with_earlier || std::holds_alternative<op::EndIf>(graph.definer(merged).op)) values.push_back(source);
    if (ends_branch || (is_merged && (with_earlier || definer.scope == graph.definer(merged).scope)))
      add_merged_values(builder, source, with_earlier, values);
  }
}

// After an `if`, a name is a new value. A loss that used the name's value in a branch would give that one no gradient.
void check_merged_targets(Builder& builder, const std::vector<ValueId>& targets, ValueId loss, bool per_rank) {
  const Graph& graph = builder.graph;
  std::map<ValueId, ValueId> target_of;
  for (const ValueId target : targets) {
    if (graph.scopes[graph.definer(target).scope].kind != Scope::kMerge) continue;
    std::vector<ValueId> earlier;
    // Predicated sides have no EndIf to tell their values from earlier ones.
    const bool is_predicated = !graph.type(graph.definer(target).operands[0]).is_number;
    add_merged_values(builder, target, /*with_earlier=*/loss < target || is_predicated, earlier);
    for (const ValueId value : earlier) target_of.emplace(value, target);
  }
  if (target_of.empty()) return;
  std::unordered_set<ValueId> seen(targets.begin(), targets.end());
  for (std::vector<ValueId> pending = {loss}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value < target_of.begin()->first || !seen.insert(value).second) continue;
    for (const ValueId source : gradient_sources(builder, value, per_rank)) pending.push_back(source);
    if (!target_of.contains(value)) continue;
    const Instruction& merge = graph.definer(target_of[value]);
    refuse_unless_unrolled(
        {builder, merge.operands[0]},
        {ErrorCode::kBadArgument,
         "an `if` reassigns the name whose gradient is taken, but the loss uses its value from inside or before that "
         "`if`",
         builder.location().span,
         "take the gradient before the `if` ends, or give the value that the loss uses a name of its own",
         "",
         {{graph.location(merge).span, "this condition decides which value the name has"}}});
  }
}

}  // namespace

std::vector<ValueId> gradient_sources(const Builder& builder, ValueId value, bool per_rank) {
  const Graph& graph = builder.graph;
  const auto has_gradient = [&](ValueId id) { return is_float(graph.type(id).dtype) && !graph.type(id).is_number; };
  if (!has_gradient(value)) return {};
  const Instruction& definer = graph.definer(value);
  const size_t position = value - definer.results[0];
  if (const auto* begin = std::get_if<op::For>(&definer.op)) {
    if (graph.regions[begin->body].is_open()) return {definer.operands[position - 1]};
    return {definer.operands[position - 1], next_value(graph, value)};
  }
  const auto* collective = std::get_if<op::Collective>(&definer.op);
  if (collective != nullptr && per_rank && collective->grad == GradRule::kNone) return {};
  if (traits_of(definer.op).has(OpTraits::kPairsUp)) return {definer.operands[position]};
  if (const auto* view = std::get_if<op::View>(&definer.op)) {
    if (view->purpose == op::View::kDetach) return {};
    if (view->purpose == op::View::kSyncGrad) {
      const GradientSync& sync = builder.gradient_syncs.at(value);
      return per_rank && sync.rule == GradRule::kNone ? std::vector<ValueId>{} : std::vector<ValueId>{sync.source};
    }
  }
  const auto* map = std::get_if<op::Elementwise>(&definer.op);
  if (map != nullptr && info_of(map->formula).kind == ElementwiseInfo::kStep) return {};
  std::vector<ValueId> sources = definer.operands;
  std::erase_if(sources, [&](ValueId operand) { return !has_gradient(operand); });
  return sources;
}

GradientPaths paths_between(Builder& builder, const std::vector<ValueId>& targets, ValueId loss) {
  const Graph& graph = builder.graph;
  const bool per_rank = is_per_rank(builder);
  check_merged_targets(builder, targets, loss, per_rank);
  std::set<ValueId> stops = builder.location().per_rank ? received_targets(graph, targets) : std::set<ValueId>();
  const std::vector<ValueId> reached = reach(builder, {loss}, earliest_definer(graph, targets), per_rank, stops);
  const std::unordered_set<ValueId> wanted(targets.begin(), targets.end());
  std::vector<ValueId> between;  // sorted, as `reached` is
  const auto is_active = [&](ValueId value) { return std::ranges::binary_search(between, value); };
  for (const ValueId value : reached) {
    const bool has_active_source =
        std::ranges::any_of(sources_on_active_ranks(builder, value, per_rank, stops), is_active);
    if (!has_active_source && is_received(graph, value)) stops.insert(value);
    const Instruction& definer = graph.definer(value);
    const bool is_loop = std::holds_alternative<op::For>(definer.op) || std::holds_alternative<op::Yield>(definer.op);
    if (has_active_source && is_loop) throw MustUnroll{graph.body(definer).begin};
    if (has_active_source || wanted.contains(value)) between.push_back(value);
  }
  // A closed loop may also hand a target's influence from one iteration to the next.
  for (const ValueId value : reached) {
    const auto* begin = std::get_if<op::For>(&graph.definer(value).op);
    if (begin != nullptr && !graph.regions[begin->body].is_open() && is_active(next_value(graph, value))) {
      throw MustUnroll{graph.values[value].definer};
    }
  }
  note_open_loops(builder, reached, targets);
  return {std::move(between), std::move(stops)};
}

Span gradient_stop(const ValueRef& loss, const ValueRef& target) {
  Builder& builder = loss.builder();
  const Graph& graph = builder.graph;
  std::unordered_set<ValueId> made_from_target = {target.id()};
  const auto is_made_from_target = [&](ValueId value) { return made_from_target.contains(value); };
  for (ValueId value = target.id() + 1; value <= loss.id(); ++value) {
    const Instruction& definer = graph.definer(value);
    const std::vector<ValueId> operands =
        definer.results.size() > 1 ? gradient_sources(builder, value, false) : definer.operands;
    if (std::ranges::any_of(operands, is_made_from_target)) made_from_target.insert(value);
  }
  // The gradient stops at the earliest of these values that it reaches.
  for (const ValueId value : reach(builder, {loss.id()}, graph.values[target.id()].definer, is_per_rank(builder))) {
    if (is_made_from_target(value)) return graph.location(graph.definer(value)).span;
  }
  return {};
}

void check_gradients_stay_inside(Builder& builder, int loop_begin) {
  // A pipeline takes many gradients in one iteration, which differ only in targets from that iteration.
  std::set<std::pair<std::vector<ValueId>, std::vector<ValueId>>> checked;
  // Checking one entry may append others, for the enclosing loops.
  for (size_t i = 0; i < builder.gradients_in_loops.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (builder.gradients_in_loops[i].loop_begin != loop_begin) continue;
    GradientInLoop use = builder.gradients_in_loops[i];
    std::erase_if(use.targets, [&](ValueId target) { return builder.graph.values[target].definer > loop_begin; });
    if (!checked.emplace(use.targets, use.carried).second) continue;
    if (feeds_on_carried_target(builder, use) || feeds_on_earlier_target(builder, use)) throw MustUnroll{loop_begin};
  }
  std::erase_if(builder.gradients_in_loops, [&](const GradientInLoop& use) { return use.loop_begin == loop_begin; });
}

}  // namespace spmdrun
