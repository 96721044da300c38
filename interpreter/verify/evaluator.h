// The f64 evaluator: runs any graph, on all its ranks, in f64 and i64.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "interpreter/verify/lifetimes.h"
#include "interpreter/verify/narrowed_tensor.h"
#include "ops/ir/cursor.h"
#include "ops/ir/graph.h"
#include "ops/primitives/evaluation.h"

namespace spmdrun::eval {

// The results of any instruction that has some, but a loop's or a branch's. An Input has the input as its operand.
// Floats are never rounded, and integers wrap. Throws a Refusal for an index out of range and for a division of
// integers by zero.
std::vector<PerRankTensor> compute(const Graph& graph, const Instruction& instruction, const Operands& operands);
// Whether each rank's piece of the instruction's one result can be computed alone, by compute_piece().
bool is_computed_by_piece(const Instruction& instruction);
Cells compute_piece(const Work& work);

// A condition is one bool, which is the same on all ranks.
inline bool truth_of(const PerRankTensor& condition) { return condition[0]->at(0).integer != 0; }
inline PerRankTensor on_all_ranks(const Mesh& mesh, bool truth) {
  PerRankTensor condition(mesh.ranks(), share({Cell{.integer = truth ? 1 : 0}}));
  return condition;
}

using Inputs = std::function<PerRankTensor(int input)>;
// Gives an instruction's results in place of compute().
using Rule = std::function<std::vector<PerRankTensor>(int instruction, const Operands& operands)>;
// May change an instruction's first result afterwards. The cursor is still at that instruction.
using Override = std::function<void(const Cursor& cursor, const Operands& operands, PerRankTensor& result)>;

// Goes one instruction at a time, so that several can keep in step. Its memory does not grow with a loop's count.
// It may ask for a large input more than once. A rule must leave a rearrangement of one as it is.
class Evaluator {
 public:
  Evaluator(const Graph& graph, Inputs inputs, const std::vector<ValueId>& kept, Rule rule = nullptr,
            Override override = nullptr, const Observed& observed = {});

  const Graph& graph() const { return graph_; }
  const Cursor& cursor() const { return cursor_; }
  bool done() const { return cursor_.done(); }
  // Whether step() will do nothing for this instruction.
  bool skips(const Instruction& instruction) const { return lifetimes_.skips(instruction); }
  // Runs the next instruction and returns it. With a `leader`, which has just run it, a branch goes as it did there.
  const Instruction& step(const Evaluator* leader = nullptr);
  // The results of the latest step. A loop has none until it has ended.
  std::span<const ValueId> results() const;
  // A kept value, or an operand or result of the latest step.
  const PerRankTensor& value(ValueId id) const;
  // The evaluation goes on from `tensor` in place of such a value.
  void replace(ValueId id, PerRankTensor tensor);

 private:
  void carry(const Instruction& instruction, const std::vector<ValueId>& into, size_t first);
  void evaluate(int at);
  void end_branch(const Instruction& end);
  void release_after(int at);
  PerRankTensor reloaded(ValueId id) const;

  const Graph& graph_;
  Inputs inputs_;
  Rule rule_;
  Override override_;
  Cursor cursor_;
  Lifetimes lifetimes_;
  std::vector<bool> can_reload_;  // it is reloaded, and nothing has changed it
  mutable std::vector<PerRankTensor> values_;
  mutable std::map<ValueId, NarrowedTensor> narrowed_;  // in place of their entries in values_
  int finished_ = -1;                                   // the instruction whose dead values are still to be freed
};

// Keeps an evaluation of the reference level with the probes of another graph.
class ProbeFinder {
 public:
  // `step` takes one step of `evaluator`.
  ProbeFinder(const Evaluator& evaluator, std::function<const Instruction&()> step)
      : evaluator_(evaluator), step_(std::move(step)) {}

  // Runs on to the point with this key, and gives the value that is probed there, if it comes by. Keys must rise.
  std::optional<ValueId> seek(const std::vector<int64_t>& key);

 private:
  const Evaluator& evaluator_;
  std::function<const Instruction&()> step_;
  std::vector<int64_t> reached_;
  ValueId probed_ = kNoValue;
};

}  // namespace spmdrun::eval
