// oneDNN's products, in version 2 or 3. The library is optional and slow to load, so that happens at its first use.
// They run on the calling thread, and return false if the library is not there or cannot take the product.
#pragma once

#include "ops/cpu/product.h"

namespace spmdrun::cpu {

// Of f32.
bool multiply_with_onednn_sgemm(const Product& product);
// Of f32 or bf16, with sums in f32. It is prepared once for each thread and each set of sizes.
bool multiply_with_onednn_matmul(const Product& product);

// Whether large products use it, which they do where there is AVX-512.
bool has_onednn();

}  // namespace spmdrun::cpu
