#pragma once

#include "ops/cpu/threads.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// What run() does, with a choice that it makes for itself: whether the products of a problem in bf16 go through
// Microkernel::multiply_pairs.
void run_attention(const AttentionKernel& kernel, bool is_backward, bool uses_pairs, Threads& threads);

}  // namespace spmdrun::cpu
