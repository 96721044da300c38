// Nothing overflows in f64. Where a program tests for an overflow that the run had, as a loss scaler does, the f64
// evaluations take the run's outcome, so that they skip the same steps.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/verify/evaluator.h"

namespace spmdrun::verification {

class OverflowTests {
 public:
  // Call it for each instruction of the run whose operand number `tested` comes from an overflow. It records the
  // instruction if that is a test for overflow.
  void record(const Graph& graph, const Cursor& cursor, const eval::Operands& operands, size_t tested,
              const eval::PerRankTensor& result);

  // Overrides that impose the recorded outcomes. They must not outlive this object.
  eval::Override on_ranks(const Graph& graph) const;
  eval::Override on_one_device(const CheckedProgram& program) const;

 private:
  // What the comparison gave for an element that was not finite.
  struct Outcome {
    int64_t element;
    eval::Cell outcome;
  };
  struct Test {
    size_t tested = 0;
    std::vector<std::vector<Outcome>> by_rank;
    std::vector<Outcome> in_wholes;  // of all the replicas
    std::optional<Shape> shape;      // of the wholes, if they agree on one
  };

  const Test* find(const Graph& graph, const Cursor& cursor) const;
  // A `reference` has source lines of its own, so there a test is matched by its iteration and its operator.
  const Test* find_in_own_reference(const Cursor& cursor, const eval::Work& work) const;

  using Key = std::vector<int64_t>;
  std::map<Key, Test> tests_;        // by position and operator
  std::map<Key, Key> by_iteration_;  // keys of `tests_`, by iteration and operator
};

}  // namespace spmdrun::verification
