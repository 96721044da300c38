#include "interpreter/verify/cause/trail.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "interpreter/verify/cause/classify.h"

namespace spmdrun::cause {
namespace {

class TrailFinder {
 public:
  TrailFinder(const Recording& recording, int wrong)
      : mesh_(recording.mesh), values_(recording.values), wrong_(wrong), classes_(classify(recording)) {}

  std::optional<Trail> run() {
    if (!is_wrong(wrong_)) return std::nullopt;
    const std::optional<int> first = best_candidate();
    if (!first) return std::nullopt;
    for (int at = *first; at != kNowhere; at = user_[at]) trail_.path.push_back(at);
    trail_.was_related = classes_.was_related[*first];
    if (states_[*first] == State::kLost) {
      skip_packing();
      follow_earlier_iterations();
    } else {
      trail_.kind = Trail::kMisplaced;
    }
    follow_factor();
    if (trail_.kind == Trail::kMisplaced) follow_misplacement();
    if (trail_.kind == Trail::kLost) follow_terms_that_were_used();
    if (trail_.kind == Trail::kLost) follow_reshaped_shards();
    // A claim that is not the mistake, or a second name, only hands on what an earlier step made.
    if (trail_.kind != Trail::kMisplaced || cause().role != RecordedValue::kClaim) {
      while (cause().effects.is_alias() && cause().operands.size() == 1 && !differs_in_kind(cause().operands[0]))
        step_back(cause().operands[0]);
    }
    return trail_;
  }

 private:
  static constexpr int kNowhere = -1;

  const RecordedValue& cause() const { return values_[trail_.cause()]; }
  void step_back(int operand) { trail_.path.push_front(operand); }

  bool ends_the_walk(int at) const { return states_[at] == State::kRelated && !values_[at].is_misplaced; }
  bool is_wrong(int at) const {
    return states_[at] == State::kLost || values_[at].is_misplaced || (at == wrong_ && is_scaled(at));
  }

  // Then it is one device that has changed the value, in a step that does nothing on the ranks.
  bool differs_in_kind(int operand) const {
    const Relation& before = values_[operand].relation;
    return states_[operand] == State::kRelated && !values_[operand].is_only_on_ranks &&
           (before.kind != cause().relation.kind || before.factor != cause().relation.factor);
  }

  // Among the wrong values on the way that were made from no other wrong one, the most suspect, and then the first.
  std::optional<int> best_candidate() {
    std::vector<bool> is_on_the_way(wrong_ + 1);
    is_on_the_way[wrong_] = true;
    user_.assign(wrong_ + 1, kNowhere);
    for (int at = wrong_; at >= 0; --at) {
      if (!is_on_the_way[at] || ends_the_walk(at)) continue;
      for (const int operand : values_[at].operands) {
        is_on_the_way[operand] = true;
        user_[operand] = at;
      }
    }
    const auto suspicion = [&](int at) {
      return std::tuple(bool(classes_.was_related[at]), values_[at].relation.is_replicated,
                        !values_[at].uses_rank_or_size);
    };
    std::optional<int> best;
    std::vector<bool> is_tainted(wrong_ + 1);
    for (int at = 0; at <= wrong_; ++at) {
      if (!is_on_the_way[at]) continue;
      const bool inherits = !ends_the_walk(at) &&
                            std::ranges::any_of(values_[at].operands, [&](int operand) { return is_tainted[operand]; });
      is_tainted[at] = inherits || is_wrong(at);
      if (is_tainted[at] && !inherits && (!best || suspicion(at) > suspicion(*best))) best = at;
    }
    return best;
  }

  // Elements may be packed in any order for a collective. The step after it has to restore one device's order.
  void skip_packing() {
    std::deque<int>& path = trail_.path;
    const auto end = std::ranges::find_if(path, [&](int at) {
      return values_[at].relation.kind != Relation::kRearranged || values_[at].effects.computes;
    });
    auto unpacking = path.begin();
    for (auto at = path.begin(); at != end; ++at) {
      if (at != path.begin() && values_[*at].effects.communicates) unpacking = at + 1 == end ? at : at + 1;
    }
    path.erase(path.begin(), unpacking);
  }

  // Terms whose average is right are what data parallelism starts from, so they are not suspect.
  bool is_scaled(int at) const {
    const RecordedValue& value = values_[at];
    return states_[at] == State::kRelated && value.role != RecordedValue::kNumber && value.relation.factor != 1 &&
           !value.is_factor_meant.value_or(is_average(value.relation, mesh_));
  }

  // Goes back to the step that brought a wrong factor in. One that uses size() may have been meant to take it out.
  void follow_factor() {
    if (is_scaled(trail_.cause())) trail_.kind = Trail::kScaled;
    const auto explains = [&](int operand) {
      if (!is_scaled(operand)) return false;
      const Relation& before = values_[operand].relation;
      const bool is_related = states_[trail_.cause()] == State::kRelated;
      if (is_related && before.factor == cause().relation.factor) return true;
      return before.terms == 0 && !cause().uses_rank_or_size && !(is_related && cause().effects.reduces) &&
             (trail_.kind != Trail::kMisplaced);
    };
    while (const std::optional<int> operand = latest_operand(trail_.cause(), explains)) {
      step_back(*operand);
      trail_.kind = Trail::kScaled;
    }
  }

  // Goes back through operands that pass `is_alike`, to the latest that passes `is_the_step`, if there is one.
  template <class IsAlike, class IsTheStep>
  bool step_back_to(const IsAlike& is_alike, const IsTheStep& is_the_step) {
    std::map<int, int, std::greater<>> users = {{trail_.cause(), kNowhere}};
    for (const auto& [at, user] : users) {
      if (user != kNowhere && is_the_step(at)) {
        std::vector<int> chain;
        for (int link = at; link != trail_.cause(); link = users.at(link)) chain.push_back(link);
        trail_.path.insert(trail_.path.begin(), chain.begin(), chain.end());
        return true;
      }
      // Operands are earlier, so the loop still comes to them.
      for (const int operand : values_[at].operands) {
        if (is_alike(operand)) users.try_emplace(operand, at);
      }
    }
    return false;
  }

  // A running value may have been passed over at first, because something right happened to be made from it.
  void follow_earlier_iterations() {
    const auto is_same_step = [&](int at) {
      const RecordedValue& before = values_[at];
      return before.span == cause().span && before.name == cause().name && !cause().is_only_on_ranks &&
             before.relation.kind == Relation::kNone;
    };
    while (const std::optional<int> operand = latest_operand(trail_.cause(), is_same_step)) step_back(*operand);
  }

  // Reshaped shards are usual. But where they meet plain shards of as many dimensions, the reshape has mixed them up.
  void follow_reshaped_shards() {
    const auto is_reshaped = [&](int at) {
      return values_[at].relation.kind == Relation::kInterleaved && values_[at].relation.parts != 0;
    };
    const std::optional<int> reshaped = latest_operand(trail_.cause(), is_reshaped);
    const auto is_plain = [&](int at) {
      const RecordedValue& other = values_[*reshaped];
      return values_[at].relation.kind == Relation::kPlaced && values_[at].ndim == other.ndim && other.ndim > 1 &&
             (values_[at].relation.parts & other.relation.parts) != 0;
    };
    if (reshaped && latest_operand(trail_.cause(), is_plain) &&
        step_back_to(is_reshaped, [&](int at) { return !latest_operand(at, is_reshaped); }))
      trail_.kind = Trail::kMisplaced;
  }

  // Terms are most likely to be left over where a collective acts on too few axes, or where a value that was whole,
  // such as a weight, is updated with them.
  bool leaves_terms(int at) const {
    const RecordedValue& value = values_[at];
    const auto was_whole = [&](int operand) {
      const Relation& before = values_[operand].relation;
      return values_[operand].name == value.name && before.kind >= Relation::kPlaced && before.terms == 0;
    };
    return value.role != RecordedValue::kGradient &&
           (value.effects.reduces || std::ranges::any_of(value.operands, was_whole));
  }

  bool step_back_to_terms_over(AxisSet axes) {
    const std::optional<int> loss = cause().loss;
    return step_back_to(
        [&](int at) {
          return at != loss && states_[at] == State::kRelated && values_[at].role != RecordedValue::kNumber &&
                 (values_[at].relation.terms & axes) != 0;
        },
        [&](int at) { return leaves_terms(at); });
  }

  void follow_terms_that_were_used() {
    if (!cause().effects.reduces && !cause().is_only_on_ranks && step_back_to_terms_over(cause().relation.unequal))
      trail_.kind = Trail::kMisplaced;
  }

  void follow_misplacement() {
    const Relation& found = cause().relation;
    if (found.terms != 0) {
      if (!leaves_terms(trail_.cause())) step_back_to_terms_over(found.terms);
    } else if (found.kind < Relation::kPlaced && !cause().effects.communicates) {
      const auto is_alike = [&](int at) { return values_[at].relation.kind == found.kind; };
      step_back_to(is_alike, [&](int at) { return values_[at].effects.communicates || !latest_operand(at, is_alike); });
    }
  }

  template <class Test>
  std::optional<int> latest_operand(int at, const Test& test) const {
    std::optional<int> latest;
    for (const int operand : values_[at].operands) {
      if (test(operand)) latest = std::max(latest.value_or(operand), operand);
    }
    return latest;
  }

  const Mesh& mesh_;
  const std::vector<RecordedValue>& values_;
  int wrong_;
  const Classification classes_;
  const std::vector<State>& states_ = classes_.states;
  std::vector<int> user_;  // the next value on the way to the wrong one
  Trail trail_;
};

}  // namespace

bool is_average(const Relation& relation, const Mesh& mesh) {
  return relation.terms != 0 && relation.op == ReduceOp::kSum && relation.factor == mesh.group_size(relation.terms);
}

std::optional<Trail> find_trail(const Recording& recording, int wrong) { return TrailFinder(recording, wrong).run(); }

}  // namespace spmdrun::cause
