#include "ops/autograd/gradient.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <map>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

Layout gradient_layout(const Layout& value, bool per_rank) {
  if (!per_rank) return with_placement(value, value.axes_where(Placement::kPartial), Placement::replicated());
  return with_placement(value.as_pieces(), value.axes_where(Placement::kReplicated), Placement::varying());
}

// Of a gradient that starts at `value`. See the vjp() of Elementwise for one that arrives at an 8-bit float.
DType gradient_type(const ValueRef& value) {
  return is_float8(value.dtype()) ? value.builder().default_float : value.dtype();
}

// Places one term as the gradient of `value` must be placed.
ValueRef conform(ValueRef term, const Layout& value, bool per_rank) {
  const Layout goal = gradient_layout(value, per_rank);
  for (int axis = 0; axis < static_cast<int>(goal.placements.size()); ++axis) {
    const Placement wanted = goal.placements[axis];
    const Placement::Kind kind = term.placement(axis).kind;
    const Placement shared_out = wanted.kind == Placement::kReplicated ? Placement::partial() : wanted;
    if (wanted.kind == Placement::kOn) {
      term = only_on(term, axis, wanted.index);
    } else if (kind == Placement::kOn) {
      term = mask_to_rank(term, axis, shared_out, goal.dims);
    } else if (kind == Placement::kVarying || wanted.kind == Placement::kVarying) {
      term = place(term, with_placement(term.layout(), only_axis(axis), shared_out));
    }
  }
  return term;
}

// The forward pass, as one backward pass sees it: what `recompute` covers is made again when it is first needed.
class ForwardValues {
 public:
  explicit ForwardValues(Builder& builder) : builder_(builder) {}

  // For the gradient of an instruction in `scope`.
  ValueRef value(ValueId id, int scope) {
    if (is_inside_row_operation(id, scope)) return compute_again(id, scope);
    const bool is_kept = builder_.graph.type(id).is_number || !builder_.has_recompute;
    return builder_.term(is_kept ? id : rematerialize(id, Use::kByGradient));
  }

  // What was made again inside a branch does not exist outside it.
  void forget_from(int instruction) {
    const auto is_inside = [&](ValueId id) { return builder_.graph.values[id].definer >= instruction; };
    std::erase_if(recomputed_ranges_, [&](const auto& range) { return range.second >= instruction; });
    std::erase_if(copies_, [&](const auto& copy) { return is_inside(copy.second); });
    std::erase_if(row_copies_, [&](const auto& copy) { return is_inside(copy.second.id()); });
  }

 private:
  using Range = std::pair<int, int>;
  enum class Use { kByGradient, kAsCheckpoint };

  // A softmax or a norm keeps its argument and a few numbers for each row. The rest is cheaper to compute again, inside
  // the gradient's fused kernel, than to store.
  bool is_inside_row_operation(ValueId id, int scope) const {
    const Graph& graph = builder_.graph;
    const Scope& operation = graph.scopes[scope];
    if (graph.definer(id).scope != scope || operation.kind != Scope::kOperation || operation.inputs.empty())
      return false;
    const ValueId argument = operation.inputs[0];
    return id > argument && std::holds_alternative<op::Elementwise>(graph.definer(id).op) &&
           !graph.type(id).is_number &&
           std::ranges::equal(graph.layout(id).dims, graph.layout(argument).dims,
                              [&](const Dim& a, const Dim& b) { return a.equals(graph.mesh, b); });
  }

  ValueRef compute_again(ValueId id, int scope) {
    if (const auto made = row_copies_.find(id); made != row_copies_.end()) return made->second;
    const Instruction original = builder_.graph.definer(id);
    std::vector<ValueRef> operands;
    for (const ValueId operand : original.operands) operands.push_back(value(operand, scope));
    return row_copies_[id] = builder_.emit(original.op, operands, builder_.graph.type(id));
  }

  std::optional<Range> recomputed_range(ValueId id) const {
    const Scope* scope = builder_.graph.enclosing(builder_.graph.definer(id), Scope::kRecompute);
    // A `grad` inside the `recompute` itself finds its scope still open.
    if (scope == nullptr || scope->end == 0) return std::nullopt;
    return Range(scope->begin, scope->end);
  }

  bool only_moves_data(Range range) const {
    const auto first = builder_.graph.instructions.begin();
    return std::all_of(first + range.first, first + range.second, [](const Instruction& instruction) {
      const Op& op = instruction.op;
      return is_view(op) || is_formula(op, ElementwiseOp::kCopy) || std::holds_alternative<op::Collective>(op) ||
             std::holds_alternative<op::Literal>(op) || std::holds_alternative<op::Probe>(op);
    });
  }

  // What one `recompute` starts from is its checkpoint, and is kept even if another computed it: otherwise the last
  // layer would need all the others again at once. Gathered weights are no checkpoint.
  ValueId rematerialize(ValueId id, Use use) {
    constexpr size_t kLongestChainOfViews = 16;
    std::vector<ValueId> views;
    ValueId base = id;
    std::optional<Range> range;
    while (!(range = recomputed_range(base))) {
      if (views.size() == kLongestChainOfViews || !is_view(builder_.graph.definer(base).op)) return id;
      views.push_back(base);
      base = builder_.graph.definer(base).operands[0];
    }
    if (use == Use::kAsCheckpoint && !only_moves_data(*range)) return id;
    if (recomputed_ranges_.emplace(range->first, builder_.next_instruction()).second) recompute(*range);
    for (auto view = views.rbegin(); view != views.rend(); base = *view++) {
      if (copies_.contains(*view)) continue;
      std::vector<ValueRef> operands = {ValueRef(builder_, copies_.at(base))};
      if (builder_.graph.definer(*view).operands.size() > 1)
        operands.emplace_back(builder_, builder_.graph.definer(*view).operands[1]);
      copy(builder_.graph.values[*view].definer, operands);
    }
    return copies_.at(id);
  }

  void recompute(Range range) {
    const Location needed_by = builder_.location();
    std::list<Builder::ScopeGuard> codecs;  // the copy of a codec is a codec too
    for (int at = range.first; at < range.second; ++at) {
      const Instruction instruction = builder_.graph.instructions[at];
      if (std::holds_alternative<op::Probe>(instruction.op) || std::holds_alternative<op::Assert>(instruction.op))
        continue;
      // The copy has to take the same branches, even if a library sums in another order.
      if (std::holds_alternative<op::Item>(instruction.op)) {
        copies_[instruction.results[0]] = instruction.results[0];
        continue;
      }
      std::vector<ValueRef> operands;
      for (const ValueId operand : instruction.operands) {
        const bool is_inside = builder_.graph.values[operand].definer >= range.first;
        operands.emplace_back(builder_, is_inside ? copies_.at(operand) : rematerialize(operand, Use::kAsCheckpoint));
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

  void copy(int instruction, const std::vector<ValueRef>& operands) {
    const Instruction original = builder_.graph.instructions[instruction];
    std::vector<Type> types;
    for (const ValueId result : original.results) types.push_back(builder_.graph.type(result));
    const std::vector<ValueRef> results = builder_.emit_several(original.op, operands, std::move(types));
    for (size_t i = 0; i < results.size(); ++i) {
      copies_[original.results[i]] = results[i].id();
      builder_.graph.values[results[i].id()].is_replaced = builder_.graph.values[original.results[i]].is_replaced;
      const auto sync = builder_.gradient_syncs.find(original.results[i]);
      if (sync == builder_.gradient_syncs.end()) continue;
      GradientSync& again = builder_.gradient_syncs[results[i].id()] = sync->second;
      if (copies_.contains(again.source)) again.source = copies_[again.source];
    }
  }

  Builder& builder_;
  std::map<int, int> recomputed_ranges_;  // where each begins, and where its copy does
  std::unordered_map<ValueId, ValueId> copies_;
  std::unordered_map<ValueId, ValueRef> row_copies_;
};

class BackwardPass {
 public:
  BackwardPass(Builder& builder, std::vector<ValueId> active)
      : builder_(builder),
        graph_(builder.graph),
        grad_(builder.location()),
        per_rank_(is_per_rank(builder)),
        forward_(builder),
        active_(std::move(active)) {}

  // Returns the gradient of each value that one gets back to.
  std::unordered_map<ValueId, ValueRef> run(const ValueRef& loss) && {
    if (active_.empty() || active_.back() != loss.id()) return {};
    locate_at(graph_.values[loss.id()].definer);
    accumulate(loss.id(), fill(builder_, 1, gradient_type(loss), gradient_layout(loss.layout(), per_rank_)));
    int done_from = builder_.next_instruction();
    for (size_t i = active_.size(); i-- > 0;) {
      const int at = graph_.values[active_[i]].definer;
      if (at >= done_from) continue;
      while (!branches_.empty() && at < graph_.regions[branches_.back().forward].begin) leave_branch();
      if (!needs_backward(active_[i])) continue;
      enter_branches(graph_.instructions[at].region);
      done_from = backpropagate(at);
    }
    while (!branches_.empty()) leave_branch();
    builder_.set_location(grad_);
    return std::move(gradients_);
  }

 private:
  // The backward pass of a branch is a branch on the same condition.
  struct Branch {
    int forward = 0;                    // its region
    std::map<ValueId, ValueRef> terms;  // what it adds to the gradients of values from before that region
  };

  // A branch that is still open holds the `grad` itself.
  void enter_branches(int region) {
    if (graph_.regions[region].is_open() || (!branches_.empty() && branches_.back().forward == region)) return;
    enter_branches(graph_.regions[region].parent);
    const int begin = graph_.regions[region].begin;
    locate_at(begin);
    // A `recompute` around the branch is run again once, and not also for the steps before the branch.
    for (const ValueId result : std::vector(graph_.instructions[graph_.regions[region].end].results))
      forward_.value(result, 0);
    begin_branch(builder_.term(graph_.instructions[begin].operands[0]));
    branches_.push_back({region});
  }

  void leave_branch() {
    const Branch branch = std::move(branches_.back());
    branches_.pop_back();
    locate_at(graph_.regions[branch.forward].begin);
    forward_.forget_from(graph_.regions[graph_.open_region()].begin);
    std::vector<ValueRef> terms;
    // A term may be a value from outside, which would not be zero when the branch is skipped.
    for (const auto& entry : branch.terms) terms.push_back(pass_through(entry.second));
    terms = end_branch(builder_, std::move(terms));
    auto term = terms.begin();
    for (const auto& entry : branch.terms) accumulate(entry.first, *term++);
  }

  bool is_active(ValueId value) const { return std::ranges::binary_search(active_, value); }

  bool needs_backward(ValueId value) const {
    const std::vector<ValueId> sources = gradient_sources(builder_, value, per_rank_);
    return gradients_.contains(value) &&
           std::ranges::any_of(sources, [&](ValueId source) { return is_active(source); });
  }

  void locate_at(int instruction) {
    Location location = grad_;
    location.span = graph_.location(graph_.instructions[instruction]).span;
    location.backward = true;
    location.grad = grad_.span;
    builder_.set_location(std::move(location));
  }

  void accumulate(ValueId value, const ValueRef& contribution) {
    const ValueRef term = conform(contribution, graph_.layout(value), per_rank_);
    if (!branches_.empty() && graph_.values[value].definer < graph_.regions[branches_.back().forward].begin) {
      add_term(branches_.back().terms, value, term);
    } else {
      add_term(gradients_, value, term);
    }
  }

  static void add_term(auto& sums, ValueId value, ValueRef term) {
    const auto [entry, is_first] = sums.emplace(value, term);
    if (is_first) return;
    // An 8-bit float may have been cast to several types.
    if (term.dtype() != entry->second.dtype()) {
      const DType common = term.dtype() == DType::kF64 ? DType::kF64 : arithmetic_type(entry->second.dtype());
      term = convert_to(term, common);
      entry->second = convert_to(entry->second, common);
    }
    const AxisSet so_far = entry->second.layout().axes_where(Placement::kPartial);
    const AxisSet of_term = term.layout().axes_where(Placement::kPartial);
    const ValueRef earlier = as_partial(entry->second, of_term & ~so_far);
    entry->second = earlier + as_partial(term, so_far & ~of_term);
  }

  // Returns the first instruction that it has dealt with.
  int backpropagate(int at) {
    const Instruction instruction = graph_.instructions[at];
    if (std::holds_alternative<op::AttentionGrad>(instruction.op)) throw MustSpellOutAttention();
    locate_at(at);
    if (std::holds_alternative<op::EndIf>(instruction.op)) {
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        if (needs_backward(instruction.results[i]))
          accumulate(instruction.operands[i], gradients_.at(instruction.results[i]));
      }
      return at;
    }
    if (builder_.gradient_syncs.contains(instruction.results[0])) return backpropagate_syncs(at);
    const auto* slice = std::get_if<op::DynamicSlice>(&instruction.op);
    if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) {
      backpropagate_collective(*collective, instruction.operands, instruction.results);
    } else if (slice != nullptr && slice->is_shard && !per_rank_) {
      // What the ranks cut from a replica is put together again, as after a reduce_scatter.
      const AxisSet axes = graph_.layout(instruction.results[0]).dims[slice->dim].cut_axes() &
                           ~graph_.layout(instruction.operands[0]).dims[slice->dim].cut_axes();
      op::Collective cut{CollectiveKind::kReduceScatter, axes};
      const auto label = builder_.shard_labels.find(instruction.results[0]);
      cut.labels = {label == builder_.shard_labels.end() ? "gradient" : label->second};
      backpropagate_collective(cut, instruction.operands, instruction.results);
    } else {
      backpropagate_local(instruction);
    }
    return at;
  }

  void backpropagate_local(const Instruction& instruction) {
    const ValueId result = instruction.results[0];
    const auto* reduction = std::get_if<op::Reduce>(&instruction.op);
    if (reduction != nullptr && reduction->op != ReduceOp::kSum &&
        graph_.layout(result).axes_where(Placement::kPartial) != 0) {
      refuse_extreme(reduction->op);
    }
    VjpContext context{instruction, gradients_.at(result), per_rank_, [&](ValueId id) {
                         const ValueRef saved = forward_.value(id, instruction.scope);
                         return per_rank_ ? as_pieces(saved) : saved;
                       }};
    const auto by_its_rule = [&]<class Primitive>(const Primitive& op) -> ValueRef {
      if constexpr (!Primitive::kTraits.has(OpTraits::kNoGradient)) return vjp(op, context);
      throw std::logic_error("a gradient reached an instruction that has none");
    };
    for (; context.position < instruction.operands.size(); ++context.position) {
      const ValueId operand = instruction.operands[context.position];
      if (is_active(operand)) accumulate(operand, std::visit(by_its_rule, instruction.op));
    }
  }

  void backpropagate_collective(const op::Collective& collective, const std::vector<ValueId>& operands,
                                const std::vector<ValueId>& results) {
    const bool is_local = per_rank_ && collective.grad == GradRule::kLocal;
    if (per_rank_ && collective.grad == GradRule::kUnstated) refuse_unstated(collective);
    if (collective.op != ReduceOp::kSum && !is_local) refuse_extreme(collective.op);
    std::vector<ValueId> sources;
    std::vector<BackwardOperand> bucket;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!needs_backward(results[i])) continue;
      sources.push_back(operands[i]);
      bucket.push_back(
          {graph_.layout(operands[i]), graph_.layout(results[i]), collective.labels[i], gradients_.at(results[i])});
    }
    collective_vjp(collective, per_rank_, bucket);
    for (size_t i = 0; i < bucket.size(); ++i) accumulate(sources[i], bucket[i].gradient);
  }

  // The views of one bucket stand next to each other, and go back as one all_reduce.
  int backpropagate_syncs(int last) {
    op::Collective sum;
    std::vector<ValueId> sources;
    std::vector<ValueId> results;
    for (int at = last;; --at) {
      results.insert(results.begin(), graph_.instructions[at].results[0]);
      const GradientSync& sync = builder_.gradient_syncs.at(results[0]);
      sources.insert(sources.begin(), sync.source);
      sum.labels.insert(sum.labels.begin(), sync.label);
      if (sync.joins_previous) continue;
      sum.axes = sync.axes;
      sum.grad = sync.rule;
      backpropagate_collective(sum, sources, results);
      return at;
    }
  }

  [[noreturn]] void refuse_extreme(ReduceOp op) const {
    const Span span = builder_.location().span;
    DiagnosticBuilder(builder_, ErrorCode::kGradientThroughMax,
                      fmt::format("a gradient cannot go back through a {} over several ranks", name_of(op)))
        .because("no rank knows whether its own entry is the one that counts")
        .also(grad_.span, "this gradient passes through it")
        .remedy("if it only keeps the numbers in range, stop the gradient",
                {{span, fmt::format("detach({})", builder_.sources.text(span))}})
        .raise();
  }

  [[noreturn]] void refuse_unstated(const op::Collective& collective) const {
    const Span span = builder_.location().span;
    const Span closing{span.source, span.end - 1, span.end};
    const bool has_adjoint = collective.op == ReduceOp::kSum;
    DiagnosticBuilder(builder_, ErrorCode::kGradientRuleUnstated,
                      fmt::format("say what the gradient does at this {}", name_of(collective.kind)))
        .because("in PyTorch that depends on which call is used")
        .also(grad_.span, "this gradient passes through it")
        .remedy(has_adjoint ? "as torch.distributed.nn.functional does" : "stop it here",
                {{closing, has_adjoint ? ", grad=adjoint)" : ", grad=none)"}})
        .or_else("grad=local, as a plain dist.all_reduce; or grad=none, as a plain dist.all_gather")
        .raise();
  }

  Builder& builder_;
  const Graph& graph_;
  const Location grad_;
  const bool per_rank_;
  ForwardValues forward_;
  const std::vector<ValueId> active_;  // the values on a path from a target to the loss
  std::unordered_map<ValueId, ValueRef> gradients_;
  std::vector<Branch> branches_;  // that the pass is in, outermost first
};

}  // namespace

std::vector<std::optional<ValueRef>> differentiate(const ValueRef& loss, const std::vector<ValueRef>& targets) {
  if (targets.empty()) return {};
  Builder& builder = loss.builder();
  std::vector<ValueId> ids;
  for (const ValueRef& target : targets) {
    if (builder.graph.values[target.id()].is_replaced) throw MustSpellOutAttention();
    ids.push_back(target.id());
  }
  const auto found = BackwardPass(builder, values_between(builder, ids, loss.id())).run(loss);
  std::vector<std::optional<ValueRef>> gradients;
  for (const ValueId id : ids) gradients.push_back(found.contains(id) ? std::optional(found.at(id)) : std::nullopt);
  return gradients;
}

ValueRef zero_gradient(const ValueRef& target) {
  return fill(target.builder(), 0, gradient_type(target),
              gradient_layout(target.layout(), is_per_rank(target.builder())));
}

}  // namespace spmdrun
