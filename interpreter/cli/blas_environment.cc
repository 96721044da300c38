#include <cstdlib>

#include "ops/cpu/wide.h"

namespace spmdrun::cpu {
namespace {

// OpenBLAS reads its settings before main().
[[gnu::constructor(101)]] void set_blas_environment() {
  // It would start a thread for each core, and each would spin for milliseconds. Its callers share products out
  // instead.
  setenv("OPENBLAS_NUM_THREADS", "1", 1);
  // Debian's goes by the processor's model, and gives those that are newer than itself SSE3 kernels.
  if (const Width width = vector_width(); width != Width::kPlain) {
    setenv("OPENBLAS_CORETYPE", width == Width::kAvx512 ? "SkylakeX" : "Haswell", 0);
  }
}

}  // namespace
}  // namespace spmdrun::cpu
