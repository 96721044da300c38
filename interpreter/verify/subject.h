// The run under examination, and the evaluations of its program.
#pragma once

#include <vector>

#include "interpreter/verify/compare/side.h"
#include "interpreter/verify/evaluator.h"
#include "interpreter/verify/verify.h"

namespace spmdrun::verification {

// Inputs are read once, and shared by all the evaluators.
class Subject {
 public:
  explicit Subject(const FinishedRun& run);

  const FinishedRun& run() const { return run_; }
  const CheckedProgram& program() const { return run_.program; }
  const Graph& graph() const { return run_.program.graph; }
  // Evaluating it takes long enough for shortcuts to matter.
  bool is_large() const { return is_large_; }

  // These keep the outputs. They must not outlive the subject.
  plain::Evaluator on_ranks(plain::Rule rule = nullptr);
  plain::Evaluator on_one_device(plain::Rule rule = nullptr);
  // As if the inputs had not been rounded to their types.
  plain::Evaluator on_ranks_from_exact_inputs();

  // One step, with a word on the progress. A refusal on one device says that it was there.
  const Instruction& step(plain::Evaluator& evaluator, const char* phase) const;
  // Runs to the end, and gives each output. The ranks' side is cut as the output's expectation is.
  std::vector<Side> outputs_of(plain::Evaluator& evaluator, const char* phase) const;
  // The same for a copy with noise or rounding; none if that has pushed an index out of range.
  std::vector<Side> outputs_of_copy(plain::Evaluator copy) const;
  std::vector<Side> outputs_of_the_run() const;

 private:
  Side side_of(const plain::Spread& spread, const Output& output) const;
  plain::Spread read_pieces(const InputSource& input) const;

  const FinishedRun& run_;
  bool is_large_;
  std::vector<ValueId> outputs_;
  std::vector<ValueId> reference_outputs_;
  std::vector<plain::Spread> pieces_;
  std::vector<plain::Spread> wholes_;
};

inline ValueId wanted_value(const Output& output) { return output.equals != kNoValue ? output.equals : output.reference; }
inline bool has_expected_values(const Output& output) { return output.expected.index() != 0; }

}  // namespace spmdrun::verification
