#include "interpreter/verify/provenance.h"

#include <algorithm>

#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {
namespace {

using cause::RecordedValue;
using cause::Relation;

// A backward pass depends on every value of the forward one, and lists of them all would take quadratic time.
constexpr size_t kMaxOperands = 32;

void add_operand(RecordedValue& value, int operand) {
  if (std::ranges::find(value.operands, operand) == value.operands.end()) value.operands.push_back(operand);
}

bool takes_extreme(const Op& op) {
  const auto* reduce = std::get_if<op::Reduce>(&op);
  const auto* collective = std::get_if<op::Collective>(&op);
  return (reduce != nullptr && reduce->op != ReduceOp::kSum) ||
         (collective != nullptr && collective->op != ReduceOp::kSum);
}

}  // namespace

ProvenanceTracker::Provenance ProvenanceTracker::merge(const std::vector<Provenance>& given) const {
  Provenance merged;
  std::vector<int>& sources = merged.sources;
  for (const auto& [some, effects] : given) {
    sources.insert(sources.end(), some.begin(), some.end());
    merged.effects.moves |= effects.moves;
    merged.effects.computes |= effects.computes;
    merged.effects.communicates |= effects.communicates;
    merged.effects.reduces |= effects.reduces;
    merged.effects.takes_extreme |= effects.takes_extreme;
  }
  // The earliest unrelated values are kept, and then the latest of the others.
  std::ranges::sort(sources, {}, [&](int at) {
    const bool is_related = values_[at].relation.kind >= Relation::kInterleaved;
    return std::pair(is_related, is_related ? -at : at);
  });
  sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
  sources.resize(std::min(sources.size(), kMaxOperands));
  return merged;
}

void ProvenanceTracker::follow(const Instruction& instruction) {
  propagate(graph_, instruction, provenance_, [&](const std::vector<Provenance>& given) { return merge(given); });
  if (const Instruction* product = replaced_product(graph_, instruction))
    provenance_[instruction.results[0]] = provenance_[product->results[0]];
  const OpTraits& traits = traits_of(instruction.op);
  const auto* view = std::get_if<op::View>(&instruction.op);
  if (traits.kind == OpTraits::kControl || (view != nullptr && view->purpose != op::View::kReshape)) return;
  const auto* collective = std::get_if<op::Collective>(&instruction.op);
  const bool moves = collective != nullptr
                         ? !reduces(collective->kind)
                         : is_view(instruction.op) || std::holds_alternative<op::Concat>(instruction.op);
  for (const ValueId result : instruction.results) {
    cause::Effects& effects = provenance_[result].effects;
    (moves ? effects.moves : effects.computes) = true;
    effects.communicates |= collective != nullptr;
    effects.reduces |= collective != nullptr && !moves;
    effects.takes_extreme |= takes_extreme(instruction.op);
  }
}

RecordedValue ProvenanceTracker::describe(ValueId value, RecordedValue::Role role, std::string name, Span span) const {
  const Type& type = graph_.type(value);
  return {.role = type.is_number && role == RecordedValue::kTensor ? RecordedValue::kNumber : role,
          .name = std::move(name),
          .span = span,
          .operands = provenance_[value].sources,
          .effects = provenance_[value].effects,
          .ndim = type.layout.ndim(),
          .dtype = type.dtype};
}

int ProvenanceTracker::add(ValueId value, RecordedValue recorded, RecordedPoint point, const op::Probe* probe) {
  const int index = static_cast<int>(values_.size());
  recorded.when = iteration_text(point.iterations);
  provenance_[value] = {{index},
                        {.takes_extreme = recorded.relation.terms != 0 && recorded.relation.op != ReduceOp::kSum}};
  if (probe == nullptr || probe->purpose == op::Probe::kBinding) {
    latest_by_name_[{scope_of(*point.location), recorded.name}] = index;
  } else if (!recorded.effects.is_alias()) {
    unnamed_.insert(index);
  }
  values_.push_back(std::move(recorded));
  recorded_.points.push_back(std::move(point));
  return index;
}

// A gradient need not be computed from its loss, as that of a mean is not. So the names in the call count as well.
void ProvenanceTracker::add_arguments_of_grad(const Location& grad, RecordedValue& recorded) const {
  const auto first = program_.name_uses.lower_bound({grad.span.source, grad.span.begin, 0});
  for (auto use = first; use != program_.name_uses.end() && grad.span.contains(use->first); ++use) {
    const auto named = latest_by_name_.find({scope_of(grad), use->second});
    if (named == latest_by_name_.end()) continue;
    const RecordedValue& argument = values_[named->second];
    if (use == first && argument.ndim == 0 && argument.role != RecordedValue::kNumber) recorded.loss = named->second;
    add_operand(recorded, named->second);
  }
}

std::set<std::string> ProvenanceTracker::names_used_in(Span step) const {
  std::set<std::string> names;
  for (auto use = program_.name_uses.lower_bound({step.source, step.begin, 0});
       use != program_.name_uses.end() && step.contains(use->first); ++use)
    names.insert(use->second);
  return names;
}

// A name's scope is the innermost call.
int ProvenanceTracker::scope_of(const Location& location) const {
  int frame = location.frame;
  while (graph_.frames[frame].is_repeat) frame = graph_.frames[frame].parent;
  return frame;
}

// The front end folds numbers into literals, so only the names show which of them a step uses.
void ProvenanceTracker::add_numbers(const std::set<std::string>& names, const Location& location,
                                    RecordedValue& recorded) const {
  for (const std::string& name : names) {
    const auto number = latest_by_name_.find({scope_of(location), name});
    if (number == latest_by_name_.end() || values_[number->second].role != RecordedValue::kNumber) continue;
    recorded.uses_rank_or_size |= values_[number->second].uses_rank_or_size;
    recorded.effects.computes |= recorded.effects.is_alias();
    add_operand(recorded, number->second);
  }
}

// A value may have several names, and a step's operand is shown under the one that the step uses.
int ProvenanceTracker::as_named(const std::set<std::string>& used, int operand) const {
  constexpr int kMaxNames = 4;
  for (int at = operand, names = 0; names < kMaxNames; at = values_[at].operands[0], ++names) {
    const RecordedValue& value = values_[at];
    const bool is_second_name =
        value.role == RecordedValue::kTensor && value.effects.is_alias() && value.operands.size() == 1;
    if (used.contains(value.name)) return at;
    if (!is_second_name) break;
  }
  return operand;
}

// A gradient or a claim that its step goes on to bind is known by that name.
bool ProvenanceTracker::takes_name(ValueId value, const Location& location, const std::string& name) {
  const auto& [sources, effects] = provenance_[value];
  if (sources.size() != 1 || !effects.is_alias() || !unnamed_.contains(sources[0])) return false;
  if (recorded_.points[sources[0]].location->step != location.step) return false;
  unnamed_.erase(sources[0]);
  values_[sources[0]].name = name;
  values_[sources[0]].span = location.span;
  latest_by_name_[{scope_of(location), name}] = sources[0];
  return true;
}

std::optional<RecordedValue> ProvenanceTracker::visit_probe(const Instruction& instruction) {
  const auto& probe = std::get<op::Probe>(instruction.op);
  const ValueId value = instruction.operands[0];
  const Location& location = graph_.location(instruction);
  const bool is_binding = probe.purpose == op::Probe::kBinding;

  if (is_binding && !program_.has_own_reference && takes_name(value, location, probe.name)) return std::nullopt;
  const RecordedValue::Role role = probe.purpose == op::Probe::kClaim ? RecordedValue::kClaim
                                   : probe.is_source                  ? RecordedValue::kGradient
                                                                      : RecordedValue::kTensor;
  RecordedValue recorded = describe(value, role, probe.name, location.span);
  const std::set<std::string> names = names_used_in(location.step);
  for (int& operand : recorded.operands) operand = as_named(names, operand);
  const auto use = program_.rank_and_size_uses.lower_bound({location.step.source, location.step.begin, 0});
  recorded.uses_rank_or_size = use != program_.rank_and_size_uses.end() && location.step.contains(*use);
  if (!recorded.effects.is_alias() || recorded.operands.empty()) add_numbers(names, location, recorded);
  if (role == RecordedValue::kGradient) {
    recorded.effects.computes = true;
    add_arguments_of_grad(location, recorded);
  }
  if (role == RecordedValue::kClaim) recorded.placement = graph_.layout(value).placement_text(graph_.mesh);
  return recorded;
}

}  // namespace spmdrun::verification
