// A trail in words. The trail states what was measured, and the help only says what to check.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "interpreter/verify/cause/trail.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun::cause {
namespace {

constexpr size_t kMaxOperandsShown = 3;
constexpr size_t kMaxSuspects = 4;

class Explainer {
 public:
  Explainer(const Recording& recording, const Trail& trail)
      : mesh_(recording.mesh), values_(recording.values), trail_(trail), cause_(values_[trail.cause()]) {
    // Operands that are plain copies explain the least, and the latest ones the most.
    for (const int operand : cause_.operands) {
      const RecordedValue& value = values_[operand];
      if (value.role == RecordedValue::kNumber ? !value.numbers.empty() : value.relation.kind != Relation::kUnknown)
        operands_.push_back(operand);
    }

    std::ranges::sort(operands_, std::greater(), [&](int at) {
      const Relation& relation = values_[at].relation;
      const bool is_number = values_[at].role == RecordedValue::kNumber;
      return std::tuple(at == cause_.loss, !is_number && relation.terms != 0, !is_copy(relation), !is_number, at);
    });
    operands_.resize(std::min(operands_.size(), kMaxOperandsShown));
    std::ranges::sort(operands_);
  }

  Explanation run() const {
    Explanation explanation{.suspects = suspects(), .help = help()};
    std::vector<Label>& lines = explanation.trail;
    for (const int operand : operands_) lines.push_back(line(values_[operand], ""));
    const char* from = operands_.empty()       ? ""
                       : operands_.size() == 1 ? ", computed from the value above,"
                                               : ", computed from the values above,";
    const bool is_compared = cause_.relation.kind != Relation::kUnknown;
    if (is_compared && (!cause_.effects.is_alias() || operands_.empty())) lines.push_back(line(cause_, from));

    const RecordedValue& wrong = values_[trail_.path.back()];
    const auto first = [&](const auto& test) {
      const auto found = std::ranges::find_if(trail_.path, [&](int at) { return test(values_[at]); });
      return found == trail_.path.end() || trail_.kind == Trail::kLost ? nullptr : &values_[*found];
    };
    const RecordedValue* claim = first([](const RecordedValue& value) { return value.role == RecordedValue::kClaim; });
    const RecordedValue* lost =
        first([](const RecordedValue& value) { return value.relation.kind == Relation::kNone; });
    if (lost != nullptr && (claim == nullptr || lost <= claim)) {
      lines.push_back(line(*lost, ", which depends on the value above,"));
    } else if (claim != nullptr && trail_.kind == Trail::kMisplaced) {
      lines.push_back({claim->span, fmt::format("{} is claimed to be {}", subject(*claim), claim->placement)});
    } else if (!is_compared) {
      lines.push_back(line(wrong, from));
    } else if (subject(wrong) != subject(cause_) || wrong.span != cause_.span) {
      lines.push_back(
          {wrong.span,
           fmt::format("{} depends on the value above, and differs from the single-device result", subject(wrong))});
    } else if (wrong.role == RecordedValue::kOutput && trail_.kind == Trail::kMisplaced) {
      lines.push_back(
          {wrong.span, "this value is an output, so it must equal the single-device result without any further step"});
    }
    return explanation;
  }

 private:
  static bool is_copy(const Relation& relation) {
    return relation.kind >= Relation::kInterleaved && relation.parts == 0 && relation.terms == 0 &&
           relation.factor == 1;
  }

  static std::string subject(const RecordedValue& value) { return fmt::format("`{}`{}", value.name, value.when); }

  std::vector<std::string> names_of(AxisSet axes) const {
    std::vector<std::string> names;
    for (const int axis : axes_in(axes)) names.push_back(mesh_.name(axis));
    return names;
  }

  std::string over(AxisSet axes) const {
    return mesh_.axis_count() == 1 ? "" : " over " + join_words(names_of(axes), "and");
  }

  static std::string one_device_times(double factor) {
    if (factor == 1) return "the single-device result";
    return factor > 1 ? fmt::format("{:g} times the single-device result", factor)
                      : fmt::format("1/{:g} of the single-device result", 1 / factor);
  }

  std::string parts_text(const Relation& relation) const {
    if (relation.kind != Relation::kPlaced) {
      return (relation.kind == Relation::kInterleaved ? "reshaped shards" : "rearranged parts") + over(relation.parts);
    }
    std::vector<std::string> shardings;
    for (AxisSet left = relation.parts; left != 0;) {
      const int dim = relation.dims[axes_in(left).front()];
      AxisSet alike = 0;
      for (const int axis : axes_in(left)) alike |= relation.dims[axis] == dim ? only_axis(axis) : 0;
      shardings.push_back(fmt::format("sharded({}){}", dim, over(alike)));
      left &= ~alike;
    }
    return join_words(shardings, "and");
  }

  static const char* padding_text(const Relation& relation) { return relation.is_padded ? " with padding" : ""; }

  // Finishes "the ranks' values".
  std::string combination_text(const Relation& relation) const {
    const bool averages = is_average(relation, mesh_);
    const std::string whole = one_device_times(averages ? 1 : relation.factor) + padding_text(relation);
    const std::string axes = over(relation.terms);
    if (averages) return fmt::format("average{} to {}", axes, whole);
    if (relation.op == ReduceOp::kSum) return fmt::format("are partial sums{} that add up to {}", axes, whole);
    return fmt::format("have {} as their {}{}", whole, relation.op == ReduceOp::kMax ? "maximum" : "minimum", axes);
  }

  std::string predicate(const RecordedValue& value) const {
    const Relation& relation = value.relation;
    if (!value.numbers.empty()) return "is " + value.numbers;
    if (value.is_only_on_ranks && relation.kind == Relation::kNone)
      return fmt::format(
          "does not match the last `{}` of the single-device run as a copy, as shards or as partial sums", value.name);
    switch (relation.kind) {
      case Relation::kUnknown:
      case Relation::kNone:
        if (value.role == RecordedValue::kInput)
          return "differs between the ranks, and the single-device run uses rank 0's value";
        return relation.is_replicated
                   ? "has the shape of the single-device result, but a different value"
                   : "does not match the single-device result as a copy, as shards or as partial sums";
      case Relation::kZero:
        return "is zero, as it is in the single-device run";
      case Relation::kSomeBlocks:
        return "is one slice of the single-device result on each rank, and no rank has the remaining slices";
      case Relation::kOffset:
        return "is the single-device result minus an offset that depends on the rank";
      case Relation::kAllBlocks:
        return "is the single-device result split into shards, but the shards are not in rank order";
      default:
        break;
    }
    if (relation.terms != 0)
      return fmt::format("is split as {}, and the ranks' values {}", parts_text(relation), combination_text(relation));
    const std::string whole = one_device_times(relation.factor) + padding_text(relation);
    if (relation.parts != 0) return fmt::format("is {}, split as {}", whole, parts_text(relation));
    if (relation.kind == Relation::kRearranged)
      return fmt::format("has the elements of {}, in a different order", whole);
    if (relation.kind == Relation::kInterleaved) return fmt::format("is {}, in a different shape", whole);
    return (relation.factor == 1 ? "is a copy of " : "is ") + whole;
  }

  Label line(const RecordedValue& value, std::string_view aside) const {
    const Relation& relation = value.relation;
    if (value.numbers.empty() && relation.terms != 0 && relation.parts == 0)
      return {value.span,
              fmt::format("the ranks' values of {}{} {}", subject(value), aside, combination_text(relation))};
    return {value.span, fmt::format("{}{} {}", subject(value), aside, predicate(value))};
  }

  // The steps of those values that pass `is_wanted`, going back from `pending` through those that pass `goes_on`.
  template <class GoesOn, class IsWanted>
  std::set<Span> steps_before(std::vector<int> pending, const GoesOn& goes_on, const IsWanted& is_wanted) const {
    std::set<Span> steps;
    std::set<int> seen;
    while (!pending.empty()) {
      const RecordedValue& value = values_[pending.back()];
      pending.pop_back();
      if (value.span != cause_.span && is_wanted(value)) steps.insert(value.span);
      for (const int operand : value.operands) {
        if (goes_on(values_[operand]) && seen.insert(operand).second) pending.push_back(operand);
      }
    }
    return steps;
  }

  // The collectives of the forward pass that a gradient at the cause belongs to.
  std::set<Span> forward_collectives() const {
    if (cause_.role != RecordedValue::kGradient) return {};
    const auto is_gradient = [&](int at) { return values_[at].role == RecordedValue::kGradient; };
    return steps_before(
        {trail_.cause()},
        [&](const RecordedValue& value) {
          return value.role != RecordedValue::kGradient && std::ranges::none_of(value.operands, is_gradient);
        },
        [](const RecordedValue& value) { return value.effects.communicates; });
  }

  bool may_be_unfinished() const {
    const auto is_only_on_ranks = [&](int at) { return values_[at].is_only_on_ranks; };
    return trail_.kind == Trail::kLost && !trail_.was_related && cause_.role != RecordedValue::kInput &&
           (std::ranges::any_of(trail_.path, is_only_on_ranks) ||
            std::ranges::any_of(cause_.operands, is_only_on_ranks));
  }

  // A `reference` has no counterpart for a name that only the steps bind.
  std::set<Span> uncompared_steps() const {
    const auto is_uncompared = [](const RecordedValue& value) {
      return value.relation.kind == Relation::kUnknown && !value.is_only_on_ranks;
    };
    return trail_.kind == Trail::kLost ? steps_before({trail_.cause()}, is_uncompared, is_uncompared)
                                       : std::set<Span>();
  }

  std::vector<Label> suspects() const {
    std::vector<Label> labels;
    for (const Span span : forward_collectives())
      labels.push_back({span, "the loss depends on a collective in this step"});
    const auto is_only_on_ranks = [](const RecordedValue& value) {
      return value.is_only_on_ranks && value.role != RecordedValue::kNumber;
    };
    for (const Span span : may_be_unfinished() ? steps_before({trail_.path.begin(), trail_.path.end()},
                                                              is_only_on_ranks, is_only_on_ranks)
                                               : std::set<Span>())
      labels.push_back({span, "the ranks run this step more often than the single-device run does"});
    for (const Span span : uncompared_steps())
      labels.push_back({span, "the single-device run has no value to compare this with"});
    labels.resize(std::min(labels.size(), kMaxSuspects));
    return labels;
  }

  std::string all_reduce_for(const Relation& relation) const {
    const char* op = relation.op == ReduceOp::kSum   ? ""
                     : relation.op == ReduceOp::kMax ? " with op=max"
                                                     : " with op=min";
    return fmt::format("an all_reduce{}{}", over(relation.terms), is_average(relation, mesh_) ? " with op=avg" : op);
  }

  // Those that are shown, but for numbers and a gradient's loss.
  template <class Test>
  std::vector<const RecordedValue*> operands_where(const Test& test) const {
    std::vector<const RecordedValue*> found;
    for (const int at : operands_) {
      if (values_[at].role != RecordedValue::kNumber && at != cause_.loss && test(values_[at].relation))
        found.push_back(&values_[at]);
    }
    return found;
  }

  static std::string listed(const std::vector<const RecordedValue*>& values) {
    std::vector<std::string> names;
    names.reserve(values.size());
    for (const RecordedValue* value : values) names.push_back(fmt::format("`{}`", value->name));
    return join_words(names, "and");
  }

  std::string help_for_input() const {
    const AxisSet varying = cause_.varying;
    const std::vector<std::string> names = names_of(varying);
    std::string axes = names[0];
    for (size_t i = 1; i < names.size(); ++i) axes += ", " + names[i];
    const std::string option = varying == mesh_.all_axes() ? ""
                               : names.size() == 1         ? ", axis=" + axes
                                                           : ", axis=[" + axes + "]";
    return fmt::format(
        "check whether the ranks should start from the same {0}, as they would after `{0}: broadcast({0}, root=0{1})` "
        "in a per_rank block",
        root_name(cause_.name), option);
  }

  std::string help_for_misplacement() const {
    const Relation& relation = cause_.relation;
    if (relation.terms != 0) {
      const bool is_gradient = cause_.role == RecordedValue::kGradient;
      if (cause_.effects.reduces && !is_gradient)
        return fmt::format("nothing combines the ranks' partial results{}, so check the axes of this step's collective",
                           over(relation.terms));
      return fmt::format("nothing combines the ranks' partial results, so check where the program needs {}{}",
                         all_reduce_for(relation), is_gradient ? ", or a sync_grad in the forward pass" : "");
    }
    if (relation.kind == Relation::kOffset)
      return "check the offset that each rank adds to this index, or subtracts from it";
    if (relation.kind < Relation::kPlaced) return help_for_order();
    if (cause_.role == RecordedValue::kClaim)
      return "check the placement that `assume` claims, since the trail shows a different one";
    if (relation.is_padded) return "check where the padding should be removed";
    return "check whether the shards should be gathered, or their placement stated with `assume`";
  }

  static std::string help_for_order() {
    return "check the order of the elements: the dimensions of each reshape, permute and collective, the order of the "
           "axes in a gather, and the direction of each shift";
  }

  std::string help_for_loss() const {
    if (cause_.role == RecordedValue::kInput && cause_.varying != 0) return help_for_input();
    if (cause_.role == RecordedValue::kNumber)
      return "in per_rank code a size is that of the rank's local tensor, so check whether this number should use the "
             "size of the whole tensor";
    if (cause_.is_only_on_ranks && trail_.was_related) {
      return "this step matched the single-device result earlier, so check what has changed since then: which rank's "
             "data each name holds now, and the offsets that belong to that data";
    }
    if (!uncompared_steps().empty()) {
      return "check this step, and the earlier steps that could not be compared, for a sum, a mean or a size that "
             "covers "
             "only one rank's shard where it should cover the whole tensor. A value is compared only with the "
             "single-device value of the same name";
    }
    if (may_be_unfinished()) {
      return "the single-device run needs fewer steps than the ranks, so a value may be incomplete here without being "
             "wrong. Check this step, and what each further iteration sends and uses";
    }
    if (cause_.relation.kind == Relation::kRearranged) return help_for_order();
    const auto terms = operands_where([](const Relation& operand) { return operand.terms != 0; });
    const auto reduces = [&](int at) { return values_[at].effects.reduces; };
    const bool meets_a_copy = !operands_where(is_copy).empty() && cause_.role != RecordedValue::kGradient;
    if (!terms.empty() && meets_a_copy && std::ranges::any_of(trail_.path, reduces)) {
      return fmt::format(
          "check whether this step should come after the partial sums of `{}` are combined: a replicated value that is "
          "added to them is counted once for each rank, and a nonlinear function cannot be applied to each of them "
          "separately",
          terms.back()->name);
    }
    if (!terms.empty() && !cause_.effects.reduces) {
      return fmt::format("check whether `{}` needs {} before this step uses it", terms.back()->name,
                         all_reduce_for(terms.back()->relation));
    }
    if (cause_.role == RecordedValue::kGradient) {
      return "check the grad= rule of each collective that the gradient passes back through, and whether a replicated "
             "value that each rank uses differently needs sync_grad";
    }
    if (const auto padded = operands_where([](const Relation& operand) { return operand.is_padded; }); !padded.empty())
      return fmt::format("check whether the padding of {} affects the result of this step", listed(padded));
    const auto parts = operands_where([](const Relation& operand) { return operand.parts != 0; });
    const auto is_uneven = [](const RecordedValue* part) { return part->relation.is_uneven; };
    if (std::ranges::any_of(parts, is_uneven)) {
      return fmt::format(
          "the shards of {} differ in size, so check whether this step uses a local mean, size or offset where it "
          "needs that of the whole tensor",
          listed(parts));
    }
    const auto is_reordered = [](const RecordedValue* part) { return part->relation.kind < Relation::kPlaced; };
    if (parts.size() > 1 && std::ranges::any_of(parts, is_reordered) && !std::ranges::all_of(parts, is_reordered))
      return fmt::format("check whether each rank has matching shards of {}", listed(parts));
    if (cause_.effects.communicates) {
      return fmt::format(
          "check the {} of this step's collective, and what each rank computes locally before the collective",
          mesh_.axis_count() == 1 ? "options" : "axes and other options");
    }
    if (cause_.uses_rank_or_size)
      return "check how this step uses rank() or size(), and the sizes that it combines them with";
    if (!parts.empty()) {
      return fmt::format(
          "each rank has only its own shard of {}, so check what this step needs from the other shards: a sum, a "
          "maximum, a size, an offset or a neighbour's entries",
          listed(parts));
    }
    return "check what each rank computes here: in per_rank code a size is that of the rank's local tensor, and an "
           "index or a position may need the rank's offset";
  }

  std::string help() const {
    if (trail_.kind == Trail::kMisplaced) return help_for_misplacement();
    if (trail_.kind == Trail::kLost) return help_for_loss();
    const std::string rules =
        forward_collectives().empty()
            ? ""
            : ", and check the grad= rule of each collective that the gradient passes back through";
    return (cause_.relation.factor > 1
                ? "look for a sum that should be an average, or for a value that is summed twice"
                : "look for an average that should be a sum, or for a second division by the group's size") +
           rules;
  }

  const Mesh& mesh_;
  const std::vector<RecordedValue>& values_;
  const Trail& trail_;
  const RecordedValue& cause_;
  std::vector<int> operands_;  // of the cause: the few that are shown
};

}  // namespace

Explanation explain(const Recording& recording, const Trail& trail) { return Explainer(recording, trail).run(); }

}  // namespace spmdrun::cause
