// Chooses the fastest code for a product, and shares it among threads.
#include <cblas.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <mutex>
#include <utility>

#include "ops/cpu/gemm.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/onednn.h"
#include "ops/cpu/scratch.h"
#include "ops/cpu/tiles.h"
#include "ops/cpu/vector_width.h"

namespace spmdrun::cpu {
namespace {

// These count multiplications. Below the first, calling BLAS costs more than the product.
constexpr double kMinForBlas = 64;
constexpr double kMaxForSmallKernels = 1'000'000;
constexpr double kMinForOwnBlocks = 1 << 24;
// A program with only smaller products would lose more time to loading it than it gains.
constexpr double kMinForOneDnn = 1 << 26;
constexpr double kMinForOneDnnInBf16 = 1 << 24;
constexpr double kMultiplicationsPerThread = 1 << 21;

enum class Method { kLoops, kOpenBlas, kOneBlock, kOwnBlocks, kOneDnnSgemm, kOneDnnMatmul };

// The instructions take a subnormal factor for zero. A vector's strides do not show which way it lies.
bool suits_bf16_instructions(const Product& product) {
  if (std::min({product.m, product.n, product.k}) == 1) return false;
  const auto has_subnormal = [](const Factor& factor, int64_t rows, int64_t columns) {
    return factor.transposed ? has_subnormal_bf16(factor.stored, columns, rows)
                             : has_subnormal_bf16(factor.stored, rows, columns);
  };
  return !has_subnormal(product.a, product.m, product.k) && !has_subnormal(product.b, product.k, product.n);
}

Method method_for(const Product& product) {
  const DType dtype = product.out.dtype;
  const double size = product.multiplications();
  if (dtype == DType::kBF16 && size >= kMinForOneDnnInBf16 && has_bf16_instructions()) return Method::kOneDnnMatmul;
  if (is_half(dtype)) return Method::kOwnBlocks;
  const bool fits_blas =
      std::max({product.m, product.k, product.out.stride, product.a.stored.stride, product.b.stored.stride}) <= INT_MAX;
  if (!is_float(dtype) || size <= kMinForBlas || !fits_blas) return Method::kLoops;
  if (dtype == DType::kF64) return Method::kOpenBlas;
  if (vector_width() == Width::kAvx512 && size >= kMinForOneDnn) return Method::kOneDnnSgemm;
  // Only with AVX2 has the microkernel been measured against the libraries.
  if (vector_width() != Width::kAvx2) return Method::kOpenBlas;
  if (suits_one_block(product)) return Method::kOneBlock;
  const bool is_large = size >= kMinForOwnBlocks && std::min({product.m, product.n, product.k}) >= 64;
  return is_large ? Method::kOwnBlocks : Method::kOpenBlas;
}

template <class T>
void multiply_with_loops(const Product& product) {
  const auto& [m, n, k, a, b, out] = product;
  T* b_rows = nullptr;
  T* a_row = nullptr;
  T* sums = nullptr;
  divide_scratch([&](const auto& take) {
    take(b_rows, product.k * product.n);
    take(a_row, product.k);
    take(sums, product.n);
  });
  for (int64_t l = 0; l < k; ++l) {
    convert_from(out.dtype, b.from(l, 0).stored.data, b.transposed ? b.stored.stride : 1, n, b_rows + l * n);
  }
  for (int64_t i = 0; i < m; ++i) {
    convert_from(out.dtype, a.from(i, 0).stored.data, a.transposed ? a.stored.stride : 1, k, a_row);
    std::fill_n(sums, n, T{0});
    for (int64_t l = 0; l < k; ++l) {
      for (int64_t j = 0; j < n; ++j) {
        sums[j] = apply(ElementwiseOp::kAdd, sums[j], apply(ElementwiseOp::kMul, a_row[l], b_rows[l * n + j]));
      }
    }
    convert_to(out.dtype, out.from(i).data, 1, n, sums);
  }
}

template <class T>
void multiply_with_openblas(const Product& product) {
  // The caller shares a product out among its own threads.
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, 1);
  const auto& [m, n, k, a, b, out] = product;
  const auto gemm = std::get<(std::is_same_v<T, float> ? 0 : 1)>(std::pair(&cblas_sgemm, &cblas_dgemm));
  const auto narrow = [](int64_t count) { return static_cast<int>(count); };
  // Faster than having OpenBLAS clear it, unless it has kernels that need no clearing.
  const bool has_small_kernel = vector_width() == Width::kAvx512 && product.multiplications() <= kMaxForSmallKernels;
  const bool clears = n == out.stride && !has_small_kernel;
  if (clears) std::memset(out.data, 0, m * n * sizeof(T));
  gemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans, b.transposed ? CblasTrans : CblasNoTrans, narrow(m),
       narrow(n), narrow(k), 1, static_cast<const T*>(a.stored.data), narrow(a.stored.stride),
       static_cast<const T*>(b.stored.data), narrow(b.stored.stride), clears ? 1 : 0, static_cast<T*>(out.data),
       narrow(out.stride));
}

void multiply(Method method, const Product& product) {
  switch (method) {
    case Method::kLoops:
      return with_arithmetic(product.out.dtype, [&](auto zero) { multiply_with_loops<decltype(zero)>(product); });
    case Method::kOneDnnSgemm:
      if (multiply_with_onednn_sgemm(product)) return;
      [[fallthrough]];
    case Method::kOpenBlas:
      return product.out.dtype == DType::kF32 ? multiply_with_openblas<float>(product)
                                              : multiply_with_openblas<double>(product);
    case Method::kOneBlock:
      return multiply_in_one_block(product);
    case Method::kOneDnnMatmul:
      if (suits_bf16_instructions(product) && multiply_with_onednn_matmul(product)) return;
      [[fallthrough]];
    case Method::kOwnBlocks:
      return multiply_in_blocks(product);
  }
}

Product product_at(const MatmulKernel& kernel, int64_t index) {
  const auto factor = [&](const MatrixOperand& operand, int64_t rows, int64_t columns) -> Factor {
    if (operand.transposed) std::swap(rows, columns);
    // BLAS wants a stride that spans a row, even where there is no next one.
    const int64_t stride = rows == 1 ? columns : operand.leading;
    return {{kernel.dtype, element_at(operand.data, kernel.dtype, index * operand.batch_stride), stride},
            operand.transposed};
  };
  const OutputRows out = OutputRows{kernel.dtype, kernel.out, kernel.n}.from(index * kernel.m);
  return {kernel.m, kernel.n, kernel.k, factor(kernel.a, kernel.m, kernel.k), factor(kernel.b, kernel.k, kernel.n),
          out};
}

// Each share repacks the whole of the factor that is not split, so the larger factor is the one to split.
void multiply_share(Method method, Product product, int64_t share, int64_t shares) {
  constexpr int64_t kGrain = 16;
  const bool splits_rows = product.m >= product.n;
  int64_t& length = splits_rows ? product.m : product.n;
  const int64_t each = round_up(ceil_div(length, shares), kGrain);
  const int64_t first = share * each;
  if (first >= length) return;
  length = std::min(each, length - first);
  if (splits_rows) {
    product.a = product.a.from(first, 0);
    product.out = product.out.from(first);
  } else {
    product.b = product.b.from(0, first);
    product.out = product.out.from(0, first);
  }
  multiply(method, product);
}

}  // namespace

template <>
KernelFault run(const MatmulKernel& kernel, Threads& threads) {
  if (kernel.k == 0) {
    std::memset(kernel.out, 0, kernel.batch * kernel.m * kernel.n * byte_size(kernel.dtype));
    return {};
  }
  const Product first = product_at(kernel, 0);
  const Method method = method_for(first);
  // A library may round a share otherwise than the whole, so the small products of a batch stay whole.
  constexpr int64_t kMaxWholeElements = int64_t{1} << 18;
  const bool stays_whole =
      kernel.batch > 1 && kernel.m * kernel.n + kernel.k * (kernel.m + kernel.n) <= kMaxWholeElements;
  const double threads_worth = first.multiplications() / kMultiplicationsPerThread;
  const auto shares = stays_whole ? 1 : static_cast<int64_t>(std::clamp<double>(threads_worth, 1, threads.count()));
  threads.share(kernel.batch * shares, static_cast<int64_t>(0.25 / threads_worth), [&](int64_t item, int64_t end) {
    for (; item < end; ++item) {
      if (shares == 1) {
        multiply(method, product_at(kernel, item));
      } else {
        multiply_share(method, product_at(kernel, item / shares), item % shares, shares);
      }
    }
  });
  return {};
}

}  // namespace spmdrun::cpu
