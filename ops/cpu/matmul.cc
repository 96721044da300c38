#include <cblas.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <mutex>
#include <vector>

#include "ops/cpu/kernels.h"
#include "ops/cpu/onednn.h"
#include "ops/cpu/tiles.h"
#include "ops/cpu/wide.h"

namespace spmdrun::cpu {
namespace {

// Below this many multiplications, calling BLAS costs more than the product.
constexpr int64_t kMinForBlas = 64;
constexpr int64_t kMaxForSmallKernels = 1'000'000;

// Some of a product's rows and columns.
struct Patch {
  int64_t top = 0;
  int64_t left = 0;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
};

bool has_small_kernel(const Patch& size) {
  return vector_width() == Width::kAvx512 && size.m * size.n <= kMaxForSmallKernels / size.k;
}

template <class T>
void multiply_plainly(const Patch& size, const Matrix<T>& a, const Matrix<T>& b, T* out, int64_t leading) {
  for (int64_t i = 0; i < size.m; ++i) {
    T* row = out + i * leading;
    std::fill_n(row, size.n, T{0});
    for (int64_t l = 0; l < size.k; ++l) {
      const T factor = a.at(i, l);
      for (int64_t j = 0; j < size.n; ++j) {
        row[j] = apply(ElementwiseOp::kAdd, row[j], apply(ElementwiseOp::kMul, factor, b.at(l, j)));
      }
    }
  }
}

template <class T>
void multiply(const Patch& size, const Matrix<T>& a, const Matrix<T>& b, T* out, int64_t leading) {
  if constexpr (std::is_same_v<T, float>) {
    if (multiply_with_onednn(size.m, size.n, size.k, a, b, out, leading)) return;
  }
  if constexpr (std::is_floating_point_v<T>) {
    const bool fits = std::max({size.m, size.k, leading, a.leading, b.leading}) <= INT_MAX;
    if (fits && size.m * size.n > kMinForBlas / size.k) {
      const auto gemm = std::get<(std::is_same_v<T, float> ? 0 : 1)>(std::pair(&cblas_sgemm, &cblas_dgemm));
      const auto narrow = [](int64_t count) { return static_cast<int>(count); };
      // Faster than having OpenBLAS clear it, unless it has kernels that need no clearing.
      const bool clears = size.n == leading && !has_small_kernel(size);
      if (clears) std::memset(out, 0, size.m * size.n * sizeof(T));
      return gemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans, b.transposed ? CblasTrans : CblasNoTrans,
                  narrow(size.m), narrow(size.n), narrow(size.k), 1, a.data, narrow(a.leading), b.data,
                  narrow(b.leading), clears ? 1 : 0, out, narrow(leading));
    }
  }
  multiply_plainly(size, a, b, out, leading);
}

// A block of one matrix of the batch, converted into `scratch` if it is not of type T.
template <class T>
Matrix<T> load_matrix(DType dtype, const MatrixOperand& operand, int64_t index, Patch block, std::vector<T>& scratch) {
  if (operand.transposed) block = {block.left, block.top, block.n, block.m};
  const void* data =
      element_at(operand.data, dtype, index * operand.batch_stride + block.top * operand.leading + block.left);
  if (dtype == kDTypeOf<T>) {
    // BLAS wants a leading dimension that spans a row, even where there is no next one.
    return {static_cast<const T*>(data), operand.transposed, block.m == 1 ? block.n : operand.leading};
  }
  scratch.resize(block.m * block.n);
  for (int64_t i = 0; i < block.m; ++i) {
    convert_from(dtype, element_at(data, dtype, i * operand.leading), 1, block.n, scratch.data() + i * block.n);
  }
  return {scratch.data(), operand.transposed, block.n};
}

template <class T>
void multiply_batch(const MatmulKernel& kernel, const Patch& patch) {
  const DType dtype = kernel.dtype;
  std::vector<T> a_scratch;
  std::vector<T> b_scratch;
  std::vector<T> product(dtype == kDTypeOf<T> ? 0 : patch.m * patch.n);
  for (int64_t i = 0; i < kernel.batch; ++i) {
    const Matrix<T> a = load_matrix(dtype, kernel.a, i, {patch.top, 0, patch.m, patch.k}, a_scratch);
    const Matrix<T> b = load_matrix(dtype, kernel.b, i, {0, patch.left, patch.k, patch.n}, b_scratch);
    void* out = element_at(kernel.out, dtype, (i * kernel.m + patch.top) * kernel.n + patch.left);
    if (product.empty()) {
      multiply(patch, a, b, static_cast<T*>(out), kernel.n);
      continue;
    }
    multiply(patch, a, b, product.data(), patch.n);
    for (int64_t row = 0; row < patch.m; ++row) {
      convert_to(dtype, element_at(out, dtype, row * kernel.n), 1, patch.n, &product[row * patch.n]);
    }
  }
}

void run_share(const MatmulKernel& kernel, int share, int shares) {
  // The callers share a product out among their own threads.
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, 1);
  if (kernel.k == 0) {
    if (share == 0) std::memset(kernel.out, 0, kernel.batch * kernel.m * kernel.n * byte_size(kernel.dtype));
    return;
  }
  // Each share repacks the whole of the factor that is not split, so the larger factor is the one to split.
  constexpr int64_t kGrain = 16;
  const int64_t length = std::max(kernel.m, kernel.n);
  const int64_t each = (length + shares * kGrain - 1) / (shares * kGrain) * kGrain;
  const int64_t first = share * each;
  if (first >= length) return;
  const int64_t count = std::min(each, length - first);
  const Patch patch =
      kernel.m >= kernel.n ? Patch{first, 0, count, kernel.n, kernel.k} : Patch{0, first, kernel.m, count, kernel.k};
  with_arithmetic(kernel.dtype, [&](auto zero) { multiply_batch<decltype(zero)>(kernel, patch); });
}

}  // namespace

template <>
KernelFault run(const MatmulKernel& kernel, Threads& threads) {
  const double products = static_cast<double>(kernel.batch * kernel.m * kernel.n) * static_cast<double>(kernel.k);
  const int shares = static_cast<int>(std::clamp<double>(products / (1 << 21), 1, threads.count()));
  threads.share(shares, 1, [&](int64_t first, int64_t end) {
    for (; first < end; ++first) run_share(kernel, static_cast<int>(first), shares);
  });
  return {};
}

}  // namespace spmdrun::cpu
