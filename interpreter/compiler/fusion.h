// Which steps run as one kernel. A group is consecutive elementwise steps over one shape, with the reductions along
// its last dimension and the steps on their results (XLA's loop and input fusion). That takes in the whole scope of a
// softmax, a norm or a cross-entropy, and the whole of its gradient. It is decided before buffer assignment, so a value
// that stays inside a group gets no memory. Fusion changes no bit of any result.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "interpreter/compiler/plan.h"
#include "interpreter/compiler/tensor.h"

namespace spmdrun {

// An elementwise step that cannot fault, or a reduction along the last dimension. `out` is a new buffer, not empty.
struct FusibleStep {
  struct Operand {
    const Tensor* tensor = nullptr;  // or else it is the number
    Number number;
  };

  int instruction = 0;
  const Tensor* out = nullptr;
  op::Elementwise map;
  std::optional<ReduceOp> reduction;
  std::vector<Operand> operands;
};

// Whether anything reads the buffer after the instruction.
using IsReadAfter = std::function<bool(BufferId buffer, int instruction)>;

// A fused kernel, before its buffers are assigned.
struct Fusion {
  FusedComputation computation;
  step::TupleLaunch launch;  // without its kernel
  // For each input, the outputs of which any one may be written over it, in order.
  std::vector<std::vector<int>> overwriters;
};

class FusionGroup {
 public:
  bool empty() const { return steps_.empty(); }
  const Shape& shape() const { return shape_; }
  bool is_one_for_each_row(const Shape& shape) const;
  bool is_read_by(const FusibleStep& step) const;

  // An empty group accepts any step.
  bool accepts(const FusibleStep& step, const IsReadAfter& is_read_after) const;
  void add(FusibleStep step);

  struct Part {
    std::vector<FusibleStep> steps;
    std::vector<bool> is_stored;  // for each
  };
  // Empties the group into parts that share no tensor. One kernel for all would only keep more buffers alive at once.
  std::vector<Part> take_parts(const IsReadAfter& is_read_after);

 private:
  int producer_of(const FusibleStep::Operand& operand) const;
  bool fits_shape(const FusibleStep& step) const;

  std::vector<FusibleStep> steps_;
  Shape shape_;
  bool reduces_rows_ = false;
  std::vector<const Tensor*> inputs_;  // all different
  int numbers_ = 0;
};

Fusion fuse(const FusionGroup::Part& part);

}  // namespace spmdrun
