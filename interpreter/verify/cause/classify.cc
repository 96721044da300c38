#include "interpreter/verify/cause/classify.h"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <utility>

namespace spmdrun::cause {
namespace {

class Classifier {
 public:
  explicit Classifier(const Recording& recording) : values_(recording.values) {}

  Classification run() {
    classify_by_relation();
    excuse_values_that_lead_to_related_ones();
    return {std::move(states_), std::move(was_related_)};
  }

 private:
  bool has_related_operand(const RecordedValue& value, const std::function<bool(const RecordedValue&)>& test) const {
    return std::ranges::any_of(value.operands, [&](int at) {
      return states_[at] == State::kRelated && values_[at].role != RecordedValue::kNumber && test(values_[at]);
    });
  }

  // The order of the elements is the program's own affair in a flat bucket, and in parts that each rank picks for
  // itself, such as a zigzag of the sequence.
  bool has_order_of_its_own(const RecordedValue& value) const {
    const auto is_flattened = [](const RecordedValue& source) {
      return source.ndim > 1 || source.relation.kind < Relation::kPlaced;
    };
    if (value.ndim == 1 &&
        (has_related_operand(value, is_flattened) || (value.operands.size() > 1 && !value.effects.communicates)))
      return true;
    if (value.relation.parts == 0 || value.effects.communicates) return false;
    const auto is_whole = [&](int at) {
      return values_[at].role == RecordedValue::kNumber || values_[at].relation.unequal == 0;
    };
    if (std::ranges::all_of(value.operands, is_whole)) return value.uses_rank_or_size;
    return value.effects.computes && has_related_operand(value, [](const RecordedValue& source) {
             return source.relation.kind == Relation::kRearranged;
           });
  }

  // Sizes, offsets and local indices are meant to differ from one device's. A factor that is made from a local size,
  // such as 1 / sqrt(width), is not.
  bool is_meant_to_be_local(const RecordedValue& value) const {
    if (value.role == RecordedValue::kNumber)
      return !is_float(value.dtype) || value.uses_rank_or_size || !value.relation.is_replicated;
    return !is_float(value.dtype) && value.dtype != DType::kBool && !value.effects.communicates &&
           !value.is_misplaced && has_related_operand(value, [](const RecordedValue& source) {
             return source.relation.kind == Relation::kOffset;
           });
  }

  void classify_by_relation() {
    // A ring goes through the blocks one at a time, in steps that one device does not need.
    std::set<std::string> names_in_rings;
    for (const RecordedValue& value : values_) {
      if (value.is_only_on_ranks) names_in_rings.insert(value.name);
    }
    std::set<std::pair<Span, std::string>> related_steps;
    for (const RecordedValue& value : values_) {
      const Relation::Kind kind = value.relation.kind;
      const bool is_related = kind >= Relation::kOffset ||
                              (kind == Relation::kSomeBlocks && names_in_rings.contains(value.name)) ||
                              (kind == Relation::kRearranged && has_order_of_its_own(value));
      was_related_.push_back(related_steps.contains({value.span, value.name}));
      const bool says_nothing =
          kind == Relation::kUnknown || (value.is_only_on_ranks && !was_related_.back()) || is_meant_to_be_local(value);
      states_.push_back(is_related ? State::kRelated : says_nothing ? State::kOpen : State::kLost);
      if (is_related && kind != Relation::kZero) related_steps.emplace(value.span, value.name);
    }
  }

  // Right programs have values that relate to nothing, such as a local index or a local loss. A related value that is
  // made from one shows that it was not lost for good, unless that match may have been chance: an index or a mask
  // survives a small fault in real numbers, and so does a slice of them.
  void excuse_values_that_lead_to_related_ones() {
    std::vector<bool> leads_to_any(values_.size());
    std::vector<bool> leads_to_real(values_.size());
    for (size_t at = values_.size(); at-- > 0;) {
      const RecordedValue& value = values_[at];
      bool any = leads_to_any[at];
      bool real = leads_to_real[at];
      if (states_[at] == State::kRelated) {
        any = value.relation.kind != Relation::kZero && !value.relation.is_constant && !value.is_only_on_ranks;
        real = any && is_float(value.dtype) && value.effects.computes;
      } else if (value.role != RecordedValue::kInput && !value.is_misplaced &&
                 (!value.relation.is_replicated || value.role == RecordedValue::kNumber) &&
                 (is_float(value.dtype) ? real : any)) {
        states_[at] = State::kOpen;
      }
      for (const int operand : value.operands) {
        if (any) leads_to_any[operand] = true;
        if (real) leads_to_real[operand] = true;
      }
    }
  }

  const std::vector<RecordedValue>& values_;
  std::vector<State> states_;
  std::vector<bool> was_related_;
};

}  // namespace

Classification classify(const Recording& recording) { return Classifier(recording).run(); }

}  // namespace spmdrun::cause
