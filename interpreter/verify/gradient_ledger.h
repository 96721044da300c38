// Records which per_rank gradients differ from one device's, and finds those that the program is not seen to mend.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/verify/blame.h"
#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {

// The mark, if the instruction is one of what a `grad` itself gave.
const op::Probe* as_gradient_source(const Instruction& instruction);
// Such marks by their site and part, which are the same in the reference.
using GradientSources = std::set<std::pair<int, int>>;

// The results of `grad` that these values are, or are most directly computed from.
GradientSources sources_of(const Graph& graph, const std::vector<ValueId>& values);

// A gradient that left one device's at its own step.
struct GradientDifference {
  ValueId value = kNoValue;
  Fault fault;
  bool is_mesh_factor = false;  // it is one device's, times or over the size of a group
  bool is_mended = false;       // by a later reduction or plain factor, for one of its uses at least
};

class GradientLedger {
 public:
  explicit GradientLedger(const Graph& graph);

  // Each time that a gradient's mark is compared with one device.
  void agrees(ValueId gradient);
  void differs(ValueId gradient, const std::function<GradientDifference()>& describe);

  // In order of time. Left out are those that are mended on every way to an output.
  std::vector<GradientDifference> suspects(const std::vector<Output>& outputs) const;

 private:
  struct Entry {
    std::optional<GradientDifference> difference;  // the first
    bool agrees_at_last = false;
  };

  // The nearest recorded gradients that these are sums, multiples or rearrangements of. A mark's own
  // list of sites cannot tell apart the tensors of one bucket, nor the calls of one function.
  std::vector<ValueId> made_from(std::vector<ValueId> gradients) const;

  const Graph& graph_;
  ValueSet is_source_;
  std::map<ValueId, Entry> entries_;
  int64_t differences_ = 0;
};

}  // namespace spmdrun::verification
