// Seeded fused and attention kernels with their tensors, for the tests of any back end.
#pragma once

#include <vector>

#include "ops/ir/host_tensor.h"
#include "ops/ir/kernels.h"

namespace spmdrun {

// Each tensor is flat, and ends with the last element that the kernel may touch. An absent one is empty.
template <class Chosen>
struct RandomKernel {
  Chosen kernel;  // without its pointers
  std::vector<HostTensor> inputs;
  std::vector<HostTensor> outputs;

  // The kernel, on these tensors.
  Chosen bound() {
    Chosen own = kernel;
    for (size_t i = 0; i < inputs.size(); ++i) own.inputs[i] = inputs[i].bytes.data();
    for (size_t i = 0; i < outputs.size(); ++i) own.outputs[i] = outputs[i].bytes.data();
    return own;
  }
};

// Of about `elements` elements at most, in short rows or long ones, with every type, formula and kind of stride.
RandomKernel<FusedKernel> random_fused(unsigned seed, int64_t elements);

// What the outputs of attention hold at first, between their rows too.
constexpr double kUnwrittenElement = 77;

// With at most `length` queries and keys. Some have masks that hide whole rows or tiles, or elements that are not
// finite. The products of q and k are exact in f32, so the scores do not depend on the order of their sums.
RandomKernel<AttentionKernel> random_attention(unsigned seed, int64_t length, bool is_backward);

}  // namespace spmdrun
