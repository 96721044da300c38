// What rounding can do to the results of op::Attention and op::AttentionGrad, on any machine that ops/ir/kernels.h
// allows.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/primitives/evaluation.h"

namespace spmdrun::eval {

// All ranks' results, with the scores, the weights and the scores' gradients rounded on the way.
std::vector<PerRankTensor> attention_with_rounding(const Work& work, Range range);

// For each of one rank's results. A finite element must be within its radius of its centre, before its own rounding.
struct AttentionBounds {
  std::vector<Cells> centres;
  std::vector<Cells> radii;
  bool may_be_non_finite = false;  // an operand is not finite, or a value inside may overflow
};
AttentionBounds attention_bounds(const Work& work);

struct AttentionRoundoffs {
  double arithmetic = 0;
  double narrow = 0;     // of a 16-bit type, or 0
  double underflow = 0;  // what a weight or a score's gradient may lose besides, however small it is
};
// For each element of all ranks' results, how far such roundings inside typically move it.
std::vector<PerRankTensor> attention_spread(const Work& work, const AttentionRoundoffs& roundoffs);
// The most terms in the last sum that makes an element of one of a rank's results.
int64_t attention_term_count(const Work& work, size_t result);

}  // namespace spmdrun::eval
