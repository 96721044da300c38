#include "ops/autograd/gradient.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "ops/autograd/backward_calls.h"
#include "ops/autograd/forward_values.h"
#include "ops/autograd/gradient_sum.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

// Of a gradient that starts at `value`. See the vjp() of Elementwise for one that arrives at an 8-bit float.
DType gradient_type(const ValueRef& value) {
  return is_float8(value.dtype()) ? value.builder().default_float : value.dtype();
}

class BackwardPass {
 public:
  BackwardPass(Builder& builder, GradientPaths paths)
      : builder_(builder),
        graph_(builder.graph),
        grad_(builder.location()),
        per_rank_(is_per_rank(builder)),
        ranks_(builder.active()),
        forward_(builder),
        active_(std::move(paths.values)),
        stops_(std::move(paths.stops)) {}

  // Returns the gradient of each target that one gets back to.
  std::unordered_map<ValueId, ValueRef> run(const ValueRef& loss, const std::vector<ValueId>& targets) && {
    if (active_.empty() || active_.back() != loss.id()) return {};
    locate_at(graph_.values[loss.id()].definer);
    accumulate(loss.id(), {fill(builder_, 1, gradient_type(loss), gradient_layout(loss.layout(), per_rank_))});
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
    std::unordered_map<ValueId, ValueRef> found;
    for (const ValueId target : targets) {
      if (gradients_.contains(target)) found.emplace(target, gradient_of(target, holders_of(target)).or_zeros());
    }
    builder_.set_location(grad_);
    return found;
  }

 private:
  using Term = GradientSum::Term;

  // The backward pass of a branch is a branch on the same condition.
  struct Branch {
    int forward = 0;                      // its region
    std::map<ValueId, GradientSum> sums;  // what it adds to the gradients of values from before that region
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
    std::vector<ValueId> values;
    for (const auto& [value, sum] : branch.sums) {
      for (const Term& term : sum.terms()) terms.push_back(pass_through(term.or_zeros()));
      values.resize(terms.size(), value);
    }
    terms = end_branch(builder_, std::move(terms));
    for (size_t i = 0; i < terms.size(); ++i) accumulate(values[i], {terms[i]});
  }

  bool is_active(ValueId value) const { return std::ranges::binary_search(active_, value); }

  bool needs_backward(ValueId value) const {
    const std::vector<ValueId> sources = gradient_sources(builder_, value, per_rank_);
    return gradients_.contains(value) && !stops_.contains(value) &&
           std::ranges::any_of(sources, [&](ValueId source) { return is_active(source); });
  }

  void locate_at(int instruction) {
    Location location = grad_;
    location.span = graph_.location(graph_.instructions[instruction]).span;
    location.backward = true;
    location.grad = grad_.span;
    builder_.set_location(std::move(location));
  }

  RankSet holders_of(ValueId value) const { return ranks_.intersection(builder_.mesh(), graph_.layout(value).ranks); }
  // The ranks that take the backward step of a local instruction. One whose own loss does not use it leaves it out.
  RankSet users_of(ValueId value) const { return per_rank_ ? gradients_.at(value).ranks() : holders_of(value); }

  void accumulate(ValueId value, Term term) {
    const RankSet ranks = term.value.layout().ranks.intersection(builder_.mesh(), holders_of(value));
    if (ranks.empty()) return;
    const Builder::ActiveGuard guard(builder_, ranks);
    term.value = conform(on_active_ranks(term.value), graph_.layout(value), per_rank_);
    const bool is_from_before =
        !branches_.empty() && graph_.values[value].definer < graph_.regions[branches_.back().forward].begin;
    (is_from_before ? branches_.back().sums[value] : gradients_[value]).add(std::move(term));
  }

  Term gradient_of(ValueId value, const RankSet& ranks) {
    const Builder::ActiveGuard guard(builder_, ranks);
    return gradients_.at(value).total(gradient_layout(graph_.layout(value), per_rank_));
  }

  // Returns the first instruction that it has dealt with.
  int backpropagate(int at) {
    const Instruction instruction = graph_.instructions[at];
    if (std::holds_alternative<op::AttentionGrad>(instruction.op)) throw MustSpellOutAttention();
    locate_at(at);
    if (std::holds_alternative<op::EndIf>(instruction.op)) {
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        const ValueId result = instruction.results[i];
        if (needs_backward(result)) accumulate(instruction.operands[i], gradient_of(result, users_of(result)));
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
    const Builder::ActiveGuard guard(builder_, users_of(result));
    const Term gradient = gradient_of(result, builder_.active());
    const bool is_choice = is_formula(instruction.op, ElementwiseOp::kWhere) &&
                           !graph_.type(instruction.operands[0]).is_number &&
                           graph_.enclosing(instruction, Scope::kMerge) != nullptr;
    VjpContext context{instruction, gradient.value, per_rank_, [&](ValueId id) {
                         const ValueRef saved = forward_.value(id, instruction.scope);
                         return per_rank_ ? as_pieces(saved) : saved;
                       }};
    const auto by_its_rule = [&]<class Primitive>(const Primitive& op) -> ValueRef {
      if constexpr (!Primitive::kTraits.has(OpTraits::kNoGradient)) return vjp(op, context);
      throw std::logic_error("a gradient reached an instruction that has none");
    };
    for (; context.position < instruction.operands.size(); ++context.position) {
      const ValueId operand = instruction.operands[context.position];
      if (!is_active(operand)) continue;
      accumulate(operand,
                 {std::visit(by_its_rule, instruction.op),
                  is_choice ? gradient.when.after(instruction.operands[0], context.position == 1) : gradient.when});
    }
  }

  void backpropagate_collective(const op::Collective& collective, const std::vector<ValueId>& operands,
                                const std::vector<ValueId>& results) {
    const bool is_local = per_rank_ && collective.grad == GradRule::kLocal;
    if (per_rank_ && collective.grad == GradRule::kUnstated) refuse_unstated(collective);
    if (collective.op != ReduceOp::kSum && !is_local) refuse_extreme(collective.op);
    RankSet ranks = holders_of(results[0]);
    if (collective.is_message) ranks = ranks.united(builder_.mesh(), holders_of(operands[0]));
    const Builder::ActiveGuard guard(builder_, ranks);
    std::vector<const GradientSum*> reached;
    for (const ValueId result : results) {
      if (needs_backward(result)) reached.push_back(&gradients_.at(result));
    }
    if (per_rank_ && !is_local && !collective.is_message) {
      require_whole_groups(builder_, collective, reached);
      if (operands.size() == 1) require_not_detached_by_rank(builder_, collective, operands[0]);
    }
    std::vector<ValueId> sources;
    std::vector<PathCondition> conditions;
    std::vector<BackwardOperand> bucket;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!needs_backward(results[i])) continue;
      Term gradient = gradient_of(results[i], holders_of(results[i]));
      // Where the group agrees on the condition, it still says whether the operand is reached.
      if (collective.is_message || gradient.when.varying_along(graph_, collective.axes) != kNoValue)
        gradient = {gradient.or_zeros()};
      sources.push_back(operands[i]);
      conditions.push_back(gradient.when);
      bucket.push_back({graph_.layout(operands[i]), graph_.layout(results[i]), collective.labels[i], gradient.value});
    }
    if (collective.kind == CollectiveKind::kRaggedAllToAll) {
      const ValueRef sent = forward_.value(operands[1], 0);
      bucket[0].gradient = ragged_all_to_all_vjp(collective, bucket[0], sent, forward_.value(operands[2], 0));
    } else {
      collective_vjp(collective, per_rank_, bucket);
    }
    for (size_t i = 0; i < bucket.size(); ++i) accumulate(sources[i], {bucket[i].gradient, conditions[i]});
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
      // As with DDP's hooks, a bucket waits for each of its tensors.
      const Builder::ActiveGuard guard(builder_, holders_of(results[0]));
      for (const ValueId result : results) {
        if (per_rank_ && sum.grad == GradRule::kAdjoint && needs_backward(result))
          require_whole_groups(builder_, sum, {&gradients_.at(result)});
      }
      backpropagate_collective(sum, sources, results);
      return at;
    }
  }

  [[noreturn]] void refuse_extreme(ReduceOp op) const {
    const Span span = builder_.location().span;
    DiagnosticBuilder(builder_, ErrorCode::kGradientThroughMax,
                      fmt::format("a gradient cannot flow back through a {} over several ranks", name_of(op)))
        .because("no rank knows whether its own entry is the one that was selected")
        .also(grad_.span, "this gradient passes through it")
        .remedy("if this value is only for numerical stability, stop the gradient",
                {{span, fmt::format("detach({})", builder_.sources.text(span))}})
        .raise();
  }

  [[noreturn]] void refuse_unstated(const op::Collective& collective) const {
    const Span span = builder_.location().span;
    const Span closing{span.source, span.end - 1, span.end};
    const bool has_adjoint = collective.op == ReduceOp::kSum;
    DiagnosticBuilder(
        builder_, ErrorCode::kGradientRuleUnstated,
        fmt::format("this {} needs a grad= option to say how the gradient flows through it", name_of(collective.kind)))
        .because("in PyTorch, the backward pass depends on which version of the collective is called")
        .also(grad_.span, "this gradient passes through it")
        .remedy(has_adjoint ? "to send the gradient back, as torch.distributed.nn.functional does"
                            : "to stop the gradient here",
                {{closing, has_adjoint ? ", grad=adjoint)" : ", grad=none)"}})
        .or_else(
            "use grad=local to keep each rank's own gradient, as a plain dist.all_reduce does; or use grad=none to "
            "stop the gradient, as a plain dist.all_gather does. If all ranks compute the same loss from this result, "
            "and "
            "you add up their gradients afterwards, grad=local is the one that you need")
        .raise();
  }

  Builder& builder_;
  const Graph& graph_;
  const Location grad_;
  const bool per_rank_;
  const RankSet ranks_;  // that take the gradient
  ForwardValues forward_;
  const std::vector<ValueId> active_;  // the values on a path from a target to the loss
  const std::set<ValueId> stops_;
  std::unordered_map<ValueId, GradientSum> gradients_;
  std::vector<Branch> branches_;  // that the pass is in, outermost first
};

// A loss that some ranks computed at a step of their own uses what a name was on those ranks, not the value that now
// stands for it on all.
const std::vector<std::pair<RankSet, ValueId>>* alternatives_of(const Builder& builder, ValueId target) {
  const auto found = builder.alternatives.find(target);
  return is_per_rank(builder) && found != builder.alternatives.end() ? &found->second : nullptr;
}

void add_target(const Builder& builder, ValueId target, std::vector<ValueId>& targets) {
  if (builder.graph.values[target].is_replaced) throw MustSpellOutAttention();
  const auto* alternatives = alternatives_of(builder, target);
  if (alternatives == nullptr) return targets.push_back(target);
  for (const auto& alternative : *alternatives) add_target(builder, alternative.second, targets);
}

std::optional<ValueRef> gradient_among(const std::unordered_map<ValueId, ValueRef>& found, Builder& builder,
                                       ValueId target) {
  const auto* alternatives = alternatives_of(builder, target);
  if (alternatives == nullptr) return found.contains(target) ? std::optional(found.at(target)) : std::nullopt;
  std::vector<Alternative> gradients;
  for (const auto& [ranks, value] : *alternatives) {
    if (const std::optional<ValueRef> own = gradient_among(found, builder, value)) gradients.emplace_back(ranks, *own);
  }
  if (gradients.empty()) return std::nullopt;
  const Layout& layout = builder.graph.layout(target);
  const Builder::ActiveGuard guard(builder, builder.active().intersection(builder.mesh(), layout.ranks));
  return select_by_rank(gradients, gradient_layout(layout, /*per_rank=*/true));
}

}  // namespace

std::vector<std::optional<ValueRef>> differentiate(const ValueRef& loss, const std::vector<ValueRef>& targets) {
  if (targets.empty()) return {};
  Builder& builder = loss.builder();
  std::vector<ValueId> ids;
  for (const ValueRef& target : targets) add_target(builder, target.id(), ids);
  const auto found = BackwardPass(builder, paths_between(builder, ids, loss.id())).run(loss, ids);
  std::vector<std::optional<ValueRef>> gradients;
  gradients.reserve(targets.size());
  for (const ValueRef& target : targets) gradients.push_back(gradient_among(found, builder, target.id()));
  return gradients;
}

ValueRef zero_gradient(const ValueRef& target) {
  return fill(target.builder(), 0, gradient_type(target),
              gradient_layout(target.layout(), is_per_rank(target.builder())));
}

}  // namespace spmdrun
