// Two ways to find gradients that differ from one device's, whether or not an output shows it. They only collect
// suspects; find_hidden_fault() decides which are faults.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/evaluator.h"

namespace spmdrun::verification {

// A gradient source is a direct result of `grad`. Returns the instruction's Probe if it names one, and otherwise null.
const op::Probe* as_gradient_source(const Instruction& instruction);
// By the site and part of their probes, which are the same on one device.
using GradientSources = std::set<std::pair<int, int>>;

// The nearest gradient sources among these values and their ancestors.
GradientSources sources_of(const Graph& graph, const std::vector<ValueId>& values);

struct GradientDifference {
  ValueId value = kNoValue;
  Fault fault;
  bool is_mesh_factor = false;  // it is one device's, times or over the size of a group
  bool is_corrected = false;    // by a later reduction or factor, for at least one of its uses
};

// The first way: records how each probed per_rank gradient compares with one device's.
class GradientTracker {
 public:
  explicit GradientTracker(const Graph& graph);

  void record_equal(ValueId gradient) { entries_[gradient].was_last_equal = true; }
  // `describe` is called only for a gradient's first difference.
  void record_different(ValueId gradient, const std::function<GradientDifference()>& describe);

  // The gradients at which a difference began, in order, except those that are corrected on every path to an output.
  std::vector<GradientDifference> suspects(const std::vector<ValueId>& outputs) const;

 private:
  struct Entry {
    std::optional<GradientDifference> difference;
    bool was_last_equal = false;
  };

  // The nearest recorded gradients of which these are sums, multiples or rearrangements.
  std::vector<ValueId> linear_ancestors(std::vector<ValueId> gradients) const;

  const Graph& graph_;
  ValueSet is_source_;
  std::map<ValueId, Entry> entries_;
  int64_t differences_ = 0;
};

// A step that can hide a scale, such as a clip or a sign, whose operand is off by the size of a group.
struct HiddenFactor {
  ValueId operand = kNoValue;
  ValueId result = kNoValue;
  bool is_cancelled = false;  // the result no longer has the factor, as in sign(g) or g / norm
  Fault fault;
};

// The second way: samples the magnitude of what each such step gets from a gradient, the first time that it is not
// zero. Magnitudes need no placement, so this also works for shards that the program treats as varying.
class OperandMagnitudes {
 public:
  explicit OperandMagnitudes(const Graph& graph);

  // Call it after each step of `evaluator`. `differs`, if given, has the cause of each value that is not one device's.
  void follow(const eval::Evaluator& evaluator, const Instruction& instruction, const FaultTracker* differs);
  // In order of execution.
  std::vector<HiddenFactor> factors_against(const OperandMagnitudes& one_device) const;

 private:
  struct Sample {
    const Instruction* instruction = nullptr;
    std::vector<int64_t> iterations;
    std::array<double, 2> magnitudes{};  // of the first two operands; 0 for one that is not from a gradient
    std::array<FaultPtr, 2> causes;
    size_t time = 0;
  };

  bool can_hide_a_scale(const Instruction& instruction) const;

  const Graph& graph_;
  ValueSet is_from_gradient_;
  std::vector<bool> is_pending_;                    // for each instruction: it is still to be sampled
  std::map<std::vector<int64_t>, Sample> samples_;  // by source position and formula
};

}  // namespace spmdrun::verification
