// A trail in words. The trail states what was measured, and the help only says what to look at.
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
    const char* from = operands_.empty() ? "" : operands_.size() == 1 ? ", made from it," : ", made from them,";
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
      lines.push_back(line(*lost, ", which depends on that,"));
    } else if (claim != nullptr && trail_.kind == Trail::kMisplaced) {
      lines.push_back({claim->span, fmt::format("{} is claimed to be {}", subject(*claim), claim->placement)});
    } else if (!is_compared) {
      lines.push_back(line(wrong, from));
    } else if (subject(wrong) != subject(cause_) || wrong.span != cause_.span) {
      lines.push_back({wrong.span, fmt::format("{} depends on that, and is not one device's value", subject(wrong))});
    } else if (wrong.role == RecordedValue::kOutput && trail_.kind == Trail::kMisplaced) {
      lines.push_back({wrong.span, "it is an output, so it has to be one device's value as it stands"});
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
    if (factor == 1) return "one device's value";
    return factor > 1 ? fmt::format("{:g} times one device's value", factor)
                      : fmt::format("1/{:g} of one device's value", 1 / factor);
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

  std::string predicate(const RecordedValue& value) const {
    const Relation& relation = value.relation;
    if (!value.numbers.empty()) return "is " + value.numbers;
    if (value.is_only_on_ranks && relation.kind == Relation::kNone)
      return fmt::format("is not a copy, shards or terms of one device's last `{}`", value.name);
    switch (relation.kind) {
      case Relation::kUnknown:
      case Relation::kNone:
        if (value.role == RecordedValue::kInput) return "differs between the ranks, and one device takes rank 0's";
        return relation.is_replicated ? "has one device's shape, but not its value"
                                      : "is not a copy, shards or terms of one device's value";
      case Relation::kZero:
        return "is zero, as on one device";
      case Relation::kSomeBlocks:
        return "is one block of one device's value on each rank, and no rank has the other blocks";
      case Relation::kOffset:
        return "is one device's value less an offset of each rank's own";
      case Relation::kAllBlocks:
        return "is blocks of one device's value, in another order than the ranks'";
      default:
        break;
    }
    const std::string padding = relation.is_padded ? ", with padding" : "";
    const std::string parts = relation.parts == 0 ? "" : parts_text(relation);
    if (relation.terms != 0) {
      const bool averages = is_average(relation, mesh_);
      const char* total = relation.op == ReduceOp::kSum ? "sum" : relation.op == ReduceOp::kMax ? "maximum" : "minimum";
      return fmt::format("is {}terms{} whose {} is {}{}", parts.empty() ? "" : parts + ", and ", over(relation.terms),
                         averages ? "average" : total, one_device_times(averages ? 1 : relation.factor), padding);
    }
    const std::string whole = one_device_times(relation.factor) + padding;
    if (!parts.empty() && relation.factor != 1) return fmt::format("is {}, as {}", whole, parts);
    if (!parts.empty()) return fmt::format("is {} of {}", parts, whole);
    if (relation.kind == Relation::kRearranged) return fmt::format("has the elements of {}, in another order", whole);
    if (relation.kind == Relation::kInterleaved) return fmt::format("is {}, in another shape", whole);
    return (relation.factor == 1 ? "is a copy of " : "is ") + whole;
  }

  Label line(const RecordedValue& value, std::string_view aside) const {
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
      labels.push_back({span, "the ranks run this step more often than one device does"});
    for (const Span span : uncompared_steps()) labels.push_back({span, "one device has no value to compare this with"});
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
        "look at whether the ranks should start from the same {0}, as they would after `{0}: broadcast({0}, "
        "root=0{1})` "
        "in a per_rank block",
        root_name(cause_.name), option);
  }

  std::string help_for_misplacement() const {
    const Relation& relation = cause_.relation;
    if (relation.terms != 0) {
      const bool is_gradient = cause_.role == RecordedValue::kGradient;
      if (cause_.effects.reduces && !is_gradient)
        return fmt::format("nothing combines the terms{}, so look at the axes of this step's collective",
                           over(relation.terms));
      return fmt::format("nothing combines the terms, so look at where {} belongs{}", all_reduce_for(relation),
                         is_gradient ? ", or a sync_grad in the forward pass" : "");
    }
    if (relation.kind == Relation::kOffset)
      return "look at the offset that each rank adds to this index, or takes from it";
    if (relation.kind < Relation::kPlaced) return help_for_order();
    if (cause_.role == RecordedValue::kClaim) return "look at the claim, since the trail shows another placement";
    if (relation.is_padded) return "look at where the padding should be cut off";
    return "look at whether the shards should be gathered, or their placement claimed with `assume`";
  }

  static std::string help_for_order() {
    return "look at the order of the elements: the dimensions of each reshape, permute and collective, the order of "
           "the axes in a gather, and the direction of each shift";
  }

  std::string help_for_loss() const {
    if (cause_.role == RecordedValue::kInput && cause_.varying != 0) return help_for_input();
    if (cause_.role == RecordedValue::kNumber)
      return "a size in per_rank code is the rank's own, so look at whether this number needs the whole one";
    if (cause_.is_only_on_ranks && trail_.was_related) {
      return "this step matched one device earlier, so look at what has changed since: which rank's data each name "
             "holds by now, and the offsets that go with it";
    }
    if (!uncompared_steps().empty()) {
      return "look at this step, and at those before it that could not be compared. Each name that one device binds "
             "too narrows the search";
    }
    if (may_be_unfinished()) {
      return "one device has its result after fewer steps than the ranks, so a value may rightly be unfinished here. "
             "Look at this step, and at what each further iteration sends and uses";
    }
    if (cause_.relation.kind == Relation::kRearranged) return help_for_order();
    const auto terms = operands_where([](const Relation& operand) { return operand.terms != 0; });
    const auto reduces = [&](int at) { return values_[at].effects.reduces; };
    const bool meets_a_copy = !operands_where(is_copy).empty() && cause_.role != RecordedValue::kGradient;
    if (!terms.empty() && meets_a_copy && std::ranges::any_of(trail_.path, reduces)) {
      return fmt::format(
          "look at whether this step belongs after the terms of `{}` are combined: a copy that is added to them is "
          "counted once for each rank, and a nonlinear function of them does not add up",
          terms.back()->name);
    }
    if (!terms.empty() && !cause_.effects.reduces) {
      return fmt::format("look at whether `{}` needs {} before this step uses it", terms.back()->name,
                         all_reduce_for(terms.back()->relation));
    }
    if (cause_.role == RecordedValue::kGradient) {
      return "look at the grad= rule of each collective that the gradient passes back through, and at whether a "
             "replicated value that each rank uses in its own way needs sync_grad";
    }
    if (const auto padded = operands_where([](const Relation& operand) { return operand.is_padded; }); !padded.empty())
      return fmt::format("look at whether the padding of {} takes part in this step", listed(padded));
    const auto parts = operands_where([](const Relation& operand) { return operand.parts != 0; });
    const auto is_uneven = [](const RecordedValue* part) { return part->relation.is_uneven; };
    if (std::ranges::any_of(parts, is_uneven)) {
      return fmt::format(
          "the ranks' parts of {} differ in size, so look at whether this step takes a local mean, size or offset "
          "for the whole one",
          listed(parts));
    }
    const auto is_reordered = [](const RecordedValue* part) { return part->relation.kind < Relation::kPlaced; };
    if (parts.size() > 1 && std::ranges::any_of(parts, is_reordered) && !std::ranges::all_of(parts, is_reordered))
      return fmt::format("look at whether each rank has the matching parts of {}", listed(parts));
    if (cause_.effects.communicates) {
      return fmt::format("look at this step's collective: its {}, and what each rank computes on its own before it",
                         mesh_.axis_count() == 1 ? "options" : "axes and other options");
    }
    if (cause_.uses_rank_or_size)
      return "look at how this step uses rank() or size(), and at the sizes that go with it";
    if (!parts.empty()) {
      return fmt::format(
          "each rank has only its own part of {}, so look at what this step needs from the other parts: a sum, a "
          "maximum, a size, an offset or a neighbour's entries",
          listed(parts));
    }
    return "look at what each rank computes here: a size in per_rank code is the rank's own, and an index or a "
           "position may need the rank's offset";
  }

  std::string help() const {
    if (trail_.kind == Trail::kMisplaced) return help_for_misplacement();
    if (trail_.kind == Trail::kLost) return help_for_loss();
    const std::string rules =
        forward_collectives().empty() ? "" : ", and at the grad= rule of each collective on its way";
    return (cause_.relation.factor > 1
                ? "look for a sum where an average belongs, or for a value that is summed twice"
                : "look for an average where a sum belongs, or for a second division by the group's size") +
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
