#include "ops/autograd/forward_values.h"

#include <algorithm>
#include <list>

#include "ops/primitives/primitives.h"

namespace spmdrun {

ValueRef ForwardValues::value(ValueId id) {
  const ValueRef term =
      builder_.term(builder_.graph.type(id).is_number || !builder_.has_recompute ? id : fresh(id, false));
  return per_rank_ ? as_pieces(term) : term;
}

std::optional<ForwardValues::Range> ForwardValues::recomputed_range(ValueId id) const {
  const Scope* scope = builder_.graph.enclosing(builder_.graph.definer(id), Scope::kRecompute);
  // A `grad` inside the `recompute` itself finds its scope still open.
  if (scope == nullptr || scope->end == 0) return std::nullopt;
  return Range(scope->begin, scope->end);
}

bool ForwardValues::only_moves_data(Range range) const {
  const auto first = builder_.graph.instructions.begin();
  return std::all_of(first + range.first, first + range.second, [](const Instruction& instruction) {
    const Op& op = instruction.op;
    return is_view(op) || is_formula(op, ElementwiseOp::kCopy) || std::holds_alternative<op::Collective>(op) ||
           std::holds_alternative<op::Literal>(op) || std::holds_alternative<op::Probe>(op);
  });
}

// What one `recompute` starts from is its checkpoint, and is kept even if another computed it: otherwise the last
// layer would need all the others again at once. Gathered weights are no checkpoint.
ValueId ForwardValues::fresh(ValueId id, bool as_checkpoint) {
  constexpr size_t kLongestChainOfViews = 16;
  std::vector<ValueId> views;
  ValueId base = id;
  std::optional<Range> range;
  while (!(range = recomputed_range(base))) {
    if (views.size() == kLongestChainOfViews || !is_view(builder_.graph.definer(base).op)) return id;
    views.push_back(base);
    base = builder_.graph.definer(base).operands[0];
  }
  if (as_checkpoint && !only_moves_data(*range)) return id;
  if (ranges_run_again_.insert(range->first).second) run_again(*range);
  for (auto view = views.rbegin(); view != views.rend(); base = *view++) {
    if (copies_.contains(*view)) continue;
    std::vector<ValueRef> operands = {ValueRef(builder_, copies_.at(base))};
    if (builder_.graph.definer(*view).operands.size() > 1)
      operands.emplace_back(builder_, builder_.graph.definer(*view).operands[1]);
    copy(builder_.graph.values[*view].definer, operands);
  }
  return copies_.at(id);
}

void ForwardValues::run_again(Range range) {
  const Location needed_by = builder_.location();
  std::list<Builder::ScopeGuard> codecs;  // the copy of a codec is a codec too
  for (int at = range.first; at < range.second; ++at) {
    const Instruction instruction = builder_.graph.instructions[at];
    if (instruction.results.empty()) continue;
    std::vector<ValueRef> operands;
    for (const ValueId operand : instruction.operands) {
      const bool is_inside = builder_.graph.values[operand].definer >= range.first;
      operands.emplace_back(builder_, is_inside ? copies_.at(operand) : fresh(operand, true));
    }
    Location location = needed_by;
    location.span = builder_.graph.location(instruction).span;
    location.reason = std::holds_alternative<op::Collective>(instruction.op) ? "recomputed, so it is sent again" : "";
    builder_.set_location(std::move(location));
    // Looked up each time, since opening a scope moves the others.
    const auto codec = [&] { return builder_.graph.enclosing(instruction, Scope::kCodec); };
    if (codec() != nullptr && codec()->begin == at) codecs.emplace_back(builder_, Scope::kCodec, codec()->name);
    copy(at, operands);
    if (codec() == nullptr || codec()->end != at + 1) continue;
    Scope& again = builder_.graph.scopes[builder_.graph.instructions.back().scope];
    for (const ValueId input : codec()->inputs) again.inputs.push_back(copies_.at(input));
    for (const ValueId output : codec()->outputs) again.outputs.push_back(copies_.at(output));
    codecs.pop_back();
  }
  builder_.set_location(needed_by);
}

void ForwardValues::copy(int instruction, const std::vector<ValueRef>& operands) {
  const Instruction original = builder_.graph.instructions[instruction];
  std::vector<Type> types;
  for (const ValueId result : original.results) types.push_back(builder_.graph.type(result));
  const std::vector<ValueRef> results = builder_.emit_several(original.op, operands, std::move(types));
  for (size_t i = 0; i < results.size(); ++i) {
    copies_[original.results[i]] = results[i].id();
    const auto sync = builder_.gradient_syncs.find(original.results[i]);
    if (sync == builder_.gradient_syncs.end()) continue;
    GradientSync& again = builder_.gradient_syncs[results[i].id()] = sync->second;
    if (copies_.contains(again.source)) again.source = copies_[again.source];
  }
}

}  // namespace spmdrun
