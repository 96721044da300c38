// Nothing overflows in f64. Where a program tests for an overflow that the run had, as a loss scaler does, the f64
// evaluations take the run's answer, so that they go the way that it went.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/verify/evaluator.h"
#include "interpreter/verify/plain/compute.h"

namespace spmdrun::verification {

class OverflowTests {
 public:
  bool empty() const { return tests_.empty(); }

  // Call it with each instruction of the run whose operand number `tested` comes from an overflow.
  void record(const Graph& graph, const plain::Cursor& cursor, const plain::Operands& operands, size_t tested,
              const plain::PerRankTensor& result);

  // These must not outlive the object.
  plain::Override on_ranks(const Graph& graph) const;
  plain::Override on_one_device(const CheckedProgram& program) const;

 private:
  // What the comparison gave for an element that was not finite.
  struct Answer {
    int64_t element;
    plain::Cell outcome;
  };
  struct Test {
    size_t tested = 0;
    std::vector<std::vector<Answer>> by_rank;
    std::vector<Answer> in_wholes;  // of all the replicas
    std::optional<Shape> shape;     // of the wholes, if they agree on one
  };

  const Test* find(const Graph& graph, const plain::Cursor& cursor) const;
  // A program's own reference has other lines, so there the same comparison in the same iteration is the same test.
  const Test* find_alike(const plain::Cursor& cursor, const plain::Work& work) const;

  using Key = std::vector<int64_t>;
  std::map<Key, Test> tests_;
  std::map<Key, Key> by_iteration_;
};

}  // namespace spmdrun::verification
