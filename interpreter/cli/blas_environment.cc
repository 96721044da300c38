#include <cstdlib>

#include "ops/cpu/vector_width.h"

namespace spmdrun::cpu {
namespace {

// OpenBLAS reads its settings before main().
[[gnu::constructor(101)]] void set_blas_environment() {
  // OpenBLAS would start a spinning thread for each core. The CPU kernels split products over their own threads.
  setenv("OPENBLAS_NUM_THREADS", "1", 1);
  // Debian's OpenBLAS picks kernels by processor model, and falls back to SSE3 for models that it does not know.
  if (const Width width = vector_width(); width != Width::kPlain) {
    setenv("OPENBLAS_CORETYPE", width == Width::kAvx512 ? "SkylakeX" : "Haswell", 0);
  }
}

}  // namespace
}  // namespace spmdrun::cpu
