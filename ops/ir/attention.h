// What attention computes, as the IR, the f64 evaluation and the kernels all see it.
#pragma once

#include <limits>

namespace spmdrun {

// The score of query i and key j is (q[i] . k[j]) * scale, plus mask[i, j] if the mask holds floats. It is
// `masked_score` instead where a bool mask is false, or where j > i if `is_causal`; no gradient passes there. Row i of
// the result is softmax(scores[i]) @ v. A tile may be skipped only where that changes nothing: its weights are zero,
// and what they multiply is finite. A GPU, whose host cannot see the values, may take that second part for granted.
struct AttentionOptions {
  double scale = 1;
  bool is_causal = false;
  double masked_score = -std::numeric_limits<double>::infinity();
  // It stands for steps that the program wrote out, and keeps their meaning in two ways. A machine rounds a score to
  // the operands' type after the product, the scaling and the addition, and `masked_score` too. And a row whose scores
  // are all -inf gives NaN; otherwise its weights are zeros, as in PyTorch's scaled_dot_product_attention.
  bool is_spelt_out = false;
};

}  // namespace spmdrun
