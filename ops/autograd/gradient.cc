#include "ops/autograd/gradient.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <unordered_map>
#include <utility>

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
    std::unordered_map<ValueId, ValueRef> found;
    for (const ValueId target : targets) {
      if (gradients_.contains(target)) found.emplace(target, gradient_of(target));
    }
    builder_.set_location(grad_);
    return found;
  }

 private:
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
      for (const ValueRef& term : sum.terms()) terms.push_back(pass_through(term));
      values.resize(terms.size(), value);
    }
    terms = end_branch(builder_, std::move(terms));
    for (size_t i = 0; i < terms.size(); ++i) accumulate(values[i], terms[i]);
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

  // `from` is the instruction that used the value.
  void accumulate(ValueId value, const ValueRef& contribution, const Instruction* from = nullptr) {
    const RankSet ranks = contribution.layout()
                              .ranks.intersection(builder_.mesh(), graph_.layout(value).ranks)
                              .intersection(builder_.mesh(), ranks_);
    if (ranks.empty()) return;
    const Builder::ActiveGuard guard(builder_, ranks);
    ValueRef term = conform(on_active_ranks(contribution), graph_.layout(value), per_rank_);
    const int definer = graph_.values[value].definer;
    // The side that a rank would not have run may give it NaN, and zero times that is NaN.
    const Scope* side = from == nullptr ? nullptr : graph_.enclosing(*from, Scope::kPredicated);
    if (side != nullptr && side->end != 0 && definer < side->begin)
      term = zeroed_unless({builder_, side->inputs[0]}, term);
    const bool is_from_before = !branches_.empty() && definer < graph_.regions[branches_.back().forward].begin;
    (is_from_before ? branches_.back().sums[value] : gradients_[value]).add(std::move(term));
  }

  ValueRef gradient_of(ValueId value) {
    const Layout& layout = graph_.layout(value);
    const Builder::ActiveGuard guard(builder_, ranks_.intersection(builder_.mesh(), layout.ranks));
    return gradients_.at(value).total(gradient_layout(layout, per_rank_));
  }

  // The ranks that took part in a forward instruction take its backward step.
  RankSet ranks_of(const Instruction& instruction) const {
    const auto* collective = std::get_if<op::Collective>(&instruction.op);
    RankSet ranks = graph_.layout(instruction.results[0]).ranks;
    if (collective != nullptr && collective->is_message)
      ranks = ranks.united(builder_.mesh(), graph_.layout(instruction.operands[0]).ranks);
    return ranks.intersection(builder_.mesh(), ranks_);
  }

  // Returns the first instruction that it has dealt with.
  int backpropagate(int at) {
    const Instruction instruction = graph_.instructions[at];
    if (std::holds_alternative<op::AttentionGrad>(instruction.op)) throw MustSpellOutAttention();
    locate_at(at);
    if (std::holds_alternative<op::EndIf>(instruction.op)) {
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        if (needs_backward(instruction.results[i]))
          accumulate(instruction.operands[i], gradient_of(instruction.results[i]));
      }
      return at;
    }
    const Builder::ActiveGuard guard(builder_, ranks_of(instruction));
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
    VjpContext context{instruction, gradient_of(result), per_rank_, [&](ValueId id) {
                         const ValueRef saved = forward_.value(id, instruction.scope);
                         return per_rank_ ? as_pieces(saved) : saved;
                       }};
    const auto by_its_rule = [&]<class Primitive>(const Primitive& op) -> ValueRef {
      if constexpr (!Primitive::kTraits.has(OpTraits::kNoGradient)) return vjp(op, context);
      throw std::logic_error("a gradient reached an instruction that has none");
    };
    for (; context.position < instruction.operands.size(); ++context.position) {
      const ValueId operand = instruction.operands[context.position];
      if (is_active(operand)) accumulate(operand, std::visit(by_its_rule, instruction.op), &instruction);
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
          {graph_.layout(operands[i]), graph_.layout(results[i]), collective.labels[i], gradient_of(results[i])});
    }
    if (collective.kind == CollectiveKind::kRaggedAllToAll) {
      const ValueRef sent = forward_.value(operands[1], 0);
      bucket[0].gradient = ragged_all_to_all_vjp(collective, bucket[0], sent, forward_.value(operands[2], 0));
    } else {
      collective_vjp(collective, per_rank_, bucket);
    }
    const Instruction forward = graph_.definer(results[0]);
    for (size_t i = 0; i < bucket.size(); ++i) accumulate(sources[i], bucket[i].gradient, &forward);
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
