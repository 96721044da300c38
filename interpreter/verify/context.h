// A run under verification, and the evaluations of its program in f64.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "interpreter/verify/compare/comparand.h"
#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/cost.h"
#include "interpreter/verify/evaluator.h"
#include "interpreter/verify/overflow_tests.h"
#include "interpreter/verify/rounding.h"
#include "interpreter/verify/verify.h"

namespace spmdrun::verification {

// The run being verified, and a factory for f64 evaluators of its program. Those share their inputs.
class Context {
 public:
  explicit Context(const FinishedRun& run);
  // For a slice of the program of `whole`. `run` has the slice's program and outputs.
  Context(const FinishedRun& run, const Context& whole);

  const FinishedRun& run() const { return run_; }
  const CheckedProgram& program() const { return run_.program; }
  const Graph& graph() const { return run_.program.graph; }
  const Output& output(size_t index) const { return run_.program.outputs[index]; }
  const std::vector<ValueId>& output_values() const { return outputs_; }
  // Whether evaluating it is slow enough that evaluations should be saved.
  bool is_large() const { return is_large_; }
  bool is_slice() const { return is_slice_; }

  // These evaluators keep the outputs alive. They must not outlive the context.
  eval::Evaluator on_ranks(eval::Rule rule = nullptr, const eval::Observed& observed = {.bindings = false});
  eval::Evaluator on_one_device(eval::Rule rule = nullptr, const eval::Observed& observed = {.bindings = false});
  // These two free an output too, after the step that makes it or last uses it.
  eval::Evaluator on_ranks_keeping_nothing(eval::Rule rule);
  eval::Evaluator on_one_device_keeping_nothing();
  // As if the inputs had not been rounded to their types.
  eval::Evaluator on_ranks_from_exact_inputs();
  // These two apply to the evaluators that are made afterwards.
  void set_overflow_tests(OverflowTests tests) { overflow_tests_ = std::move(tests); }
  // Of conditions, by Cursor::position().
  using Outcomes = std::map<std::vector<int64_t>, bool>;
  void impose(Outcomes outcomes) { outcomes_ = std::move(outcomes); }

  // Both ask for the memory that a stage needs. If it is not free, the first throws a Failure.
  using Estimate = std::function<VerificationBytes()>;
  void reserve(const char* phase, const Estimate& estimate) const;
  bool try_to_reserve(const Estimate& estimate) const;

  // Takes one step and reports progress. A refusal on one device is reworded to say that it happened there.
  const Instruction& step(eval::Evaluator& evaluator, const char* phase, const eval::Evaluator* leader = nullptr) const;
  // Runs to the end and takes each output. On one device, an output with `equals` gives that expression's value.
  std::vector<Comparand> outputs_of(eval::Evaluator& evaluator, const char* phase) const;
  // The same for the ranks with noise or rounding. Empty if that has pushed an index out of range.
  std::vector<Comparand> outputs_of_copy(eval::Evaluator copy) const;
  // It is converted to f64 at each call, so that only one output at a time takes that memory.
  Comparand run_output(size_t index) const;
  // The ranks' value of an output in the form of its expectation: piece by piece for `pieces`, and otherwise whole.
  Comparand comparand_of(const eval::PerRankTensor& tensor, const Output& output) const;

  // Over the float inputs that are not all zero. The root mean squares are 1 if there is none.
  struct InputScales {
    double min_rms = 1;
    double max_rms = 1;
    double max_elements = 0;
  };
  const InputScales& input_scales();
  // An element counts as cancelling to zero only if noise in f64 moves it by at most this.
  double max_cancellation_noise();

 private:
  // A large input is shared only while an evaluation holds it.
  struct CachedInput {
    eval::PerRankTensor held;
    std::vector<std::weak_ptr<const eval::Cells>> seen;
    int64_t absent = 0;  // the ranks that have no piece
  };

  eval::PerRankTensor read_pieces(const InputSource& input) const;
  eval::PerRankTensor cached(CachedInput& cache, int input, const std::function<eval::PerRankTensor()>& read) const;
  eval::Override override_for(const Graph& graph) const;
  eval::PerRankTensor pieces(int input);
  eval::PerRankTensor whole(int input);

  const FinishedRun& run_;
  bool is_large_;
  bool is_slice_ = false;
  std::vector<ValueId> outputs_;
  std::vector<ValueId> reference_outputs_;
  std::vector<bool> is_large_input_;
  std::vector<CachedInput> pieces_;
  std::vector<CachedInput> wholes_;
  OverflowTests overflow_tests_;
  Outcomes outcomes_;
  std::optional<InputScales> input_scales_;
};

// The exact evaluation of a graph, and copies that advance with it. As in Monte Carlo arithmetic, they get random noise
// at each inexact step, and how far they move shows how far rounding can move a value.
class Ensemble {
 public:
  using MakeEvaluator = eval::Evaluator (Context::*)(eval::Rule, const eval::Observed&);

  // The copies are numbered from `noise.copy`.
  Ensemble(Context& context, MakeEvaluator make, int copies, Noise noise,
           const eval::Observed& observed = {.bindings = false});
  Ensemble(const Ensemble&) = delete;
  Ensemble& operator=(const Ensemble&) = delete;

  const eval::Evaluator& exact() const { return exact_; }
  // A copy is dropped if noise pushes one of its indices out of range.
  const std::list<eval::Evaluator>& copies() const { return copies_; }

  const Instruction& step(const char* phase);
  // Replaces `value` in every evaluation by `change` of it.
  void update(ValueId value, const std::function<eval::PerRankTensor(const eval::PerRankTensor&)>& change);

  Comparand whole(ValueId value) const { return wholes_of(exact_.value(value), exact_.graph(), value); }
  NoiseSamples noise_samples(ValueId value, const Comparand& exact) const;

 private:
  Context& context_;
  eval::Evaluator exact_;
  std::list<eval::Evaluator> copies_;
};

struct WeightedCopy {
  std::vector<eval::PerRankTensor> exact;
  std::vector<eval::PerRankTensor> outputs;  // empty if the copy was dropped
  double weight = 1;                         // multiplies their distance from the exact ones
};
// The outputs under noise that stands for the rounding of any back end, whatever the order of its sums. kNoiseMargin
// gives no margin at a near-tie that the noise just fails to reach. So every other pair of copies has 4 times the noise
// instead, and a weight of 0.3, which leaves a margin of 4 * 0.3 = 1.2.
WeightedCopy copy_for_any_backend(Context& context, uint64_t copy);
// Most runs need one. The rest are for near-ties, and for elements that some copies happen to leave in place.
constexpr int kMaxBackendCopies = 16;

// A float type that is stored with less precision than it is computed in, as bf16 is.
inline bool is_narrow_float(DType dtype) { return is_float(dtype) && arithmetic_type(dtype) != dtype; }

// Whether `data`, `file` or `pieces` gives its values.
inline bool has_expected_values(const Output& output) { return output.expected.index() != 0; }
inline bool has_expected_pieces(const Output& output) {
  return std::holds_alternative<std::shared_ptr<const WrittenPieces>>(output.expected) ||
         std::holds_alternative<std::shared_ptr<const StoredPieces>>(output.expected);
}
inline bool has_expectation(const Output& output) { return has_expected_values(output) || output.equals != kNoValue; }

}  // namespace spmdrun::verification
