// The run under examination, and the evaluations of its program.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "interpreter/verify/compare/side.h"
#include "interpreter/verify/evaluator.h"
#include "interpreter/verify/overflow_tests.h"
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
  // Evaluators that are made from now on take the run's answers to these.
  void follow(OverflowTests tests) { overflow_tests_ = std::move(tests); }
  // As if the inputs had not been rounded to their types.
  plain::Evaluator on_ranks_from_exact_inputs();

  // One step, with a word on the progress. A refusal on one device says that it was there.
  const Instruction& step(plain::Evaluator& evaluator, const char* phase) const;
  // Runs to the end, and gives each output. The ranks' side is cut as the output's expectation is, and one
  // device's is what `equals` gives, if there is one.
  std::vector<Side> outputs_of(plain::Evaluator& evaluator, const char* phase) const;
  // The same for a copy with noise or rounding; none if that has pushed an index out of range.
  std::vector<Side> outputs_of_copy(plain::Evaluator copy) const;
  std::vector<Side> outputs_of_the_run() const;
  Side side_of(const plain::PerRankTensor& spread, const Output& output) const;

  // The smallest and the largest root mean square among the float inputs that are not zero; 1 if there is none.
  struct Scales {
    double smallest = 1;
    double largest = 1;
    double most_elements = 0;  // in one of them
  };
  Scales input_scales();

 private:
  plain::PerRankTensor read_pieces(const InputSource& input) const;
  const plain::PerRankTensor& whole(int input);

  const FinishedRun& run_;
  bool is_large_;
  std::vector<ValueId> outputs_;
  std::vector<ValueId> reference_outputs_;
  std::vector<plain::PerRankTensor> pieces_;
  std::vector<plain::PerRankTensor> wholes_;
  OverflowTests overflow_tests_;
  std::optional<Scales> input_scales_;
};

// The most that noise in f64 may move an element that counts as zero: far less than anything that the inputs hold.
double max_residue(Subject& subject);

// Whether `data`, `file` or `pieces` gives its values.
inline bool has_expected_values(const Output& output) { return output.expected.index() != 0; }
inline bool has_expected_pieces(const Output& output) {
  return std::holds_alternative<std::shared_ptr<const WrittenPieces>>(output.expected);
}
// Whether one of those does, or `equals`.
inline bool has_expectation(const Output& output) { return has_expected_values(output) || output.equals != kNoValue; }

}  // namespace spmdrun::verification
