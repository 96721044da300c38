#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/frontend/sema/elaborator.h"

namespace spmdrun {

// The names that a step binds, or the steps inside it.
std::set<std::string> names_bound_by(const syntax::Step& step);

// One `repeat`. Its first iterations are written out until the values' types repeat, and the rest stay a loop.
class Loop {
 public:
  Loop(Elaborator& elaborator, const syntax::Step& step);
  void run();

 private:
  // What an iteration may change: names, and what codecs remember.
  using State = std::map<std::string, Object>;
  // One number or tensor within a State.
  using Slot = std::pair<std::string, size_t>;
  enum class Outcome : uint8_t { kRolled, kMoreIsCarried, kTypesChange };

  int64_t evaluate_count();
  bool must_unroll(int64_t count) const;
  void run_body(const ValueRef& index, int64_t iteration);
  State state() const;
  void restore(const State& state);

  bool try_to_roll(int64_t first, int64_t count, const State& before_last);
  Outcome roll(int64_t first, int64_t count, const State& start);
  std::vector<ValueRef> carried_in(const State& state) const;
  State with_carried(const State& state, const ValueRef* values) const;
  Outcome compare(const State& begun, const State& ended);
  void propagate_facts(const std::vector<ValueRef>& from, const ValueRef* to);

  Elaborator& elaborator_;
  Builder& builder_;
  const syntax::Step& step_;
  std::set<std::string> names_;
  std::set<Slot> carried_;
};

}  // namespace spmdrun
