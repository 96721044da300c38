#include "ops/cpu/onednn.h"

#include <dnnl.h>

#include <new>

#include "ops/cpu/wide.h"
#include "support/dynamic_library.h"

namespace spmdrun::cpu {
namespace {

// A program with only smaller products would lose more time to loading than it gains.
constexpr int64_t kMinMultiplications = int64_t{1} << 26;

// dnnl_sgemm is the same in oneDNN 2 and 3.
struct OneDnn {
  DynamicLibrary library{{"libdnnl.so.3", "libdnnl.so.2"}};
  SPMDRUN_IMPORT(dnnl_sgemm);
  void (*omp_set_num_threads)(int) = library.find<void(int)>("omp_set_num_threads");
};

const OneDnn& onednn() {
  static const OneDnn kOneDnn;
  return kOneDnn;
}

}  // namespace

// A build without OpenMP has threads that this cannot keep to one.
bool has_onednn() {
  return vector_width() == Width::kAvx512 && onednn().dnnl_sgemm != nullptr && onednn().omp_set_num_threads != nullptr;
}

bool multiply_with_onednn(int64_t m, int64_t n, int64_t k, const Matrix<float>& a, const Matrix<float>& b, float* out,
                          int64_t leading) {
  if (m * n < kMinMultiplications / k || !has_onednn()) return false;
  onednn().omp_set_num_threads(1);
  const dnnl_status_t status = onednn().dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1,
                                                   a.data, a.leading, b.data, b.leading, 0, out, leading);
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  return status == dnnl_success;
}

}  // namespace spmdrun::cpu
