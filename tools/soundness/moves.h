// The ways in which a random program can go on from its latest tensor.
#pragma once

#include <span>

#include "tools/soundness/draft.h"

namespace spmdrun::soundness {

// Each keeps the values near 1 and finite, and the tensor between one and three dimensions.
using Move = void (*)(Draft& draft, Tensor& h);

std::span<const Move> maths_moves();
std::span<const Move> communication_moves();

// Moves with a large negative mask.
void attention(Draft& draft, Tensor& h);
void masked_reduction(Draft& draft, Tensor& h);
// Adds `h` to the outputs with some of its entries masked.
void add_masked_output(Draft& draft, Tensor h);

// Moves that write a per_rank block. The first picks any of them.
void communicate_by_hand(Draft& draft, Tensor& h);
void masked_softmax_by_hand(Draft& draft, Tensor& h);
// The sum of `term` over `axis`, as one expression of per_rank code.
std::string summed_by_hand(Draft& draft, const std::string& term, int axis);
// These write a per_rank block with inputs and outputs of its own.
void add_positions_by_hand(Draft& draft);
void add_tensor_parallel_by_hand(Draft& draft);

enum class Style : uint8_t { kPlacements, kPerRank };
// Trains a layer with data parallelism, and adds its weights to the outputs.
void train(Draft& draft, Tensor h, Style style);

}  // namespace spmdrun::soundness
