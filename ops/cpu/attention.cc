#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/cpu/kernels.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

template <class T>
void attend(const AttentionKernel& kernel, bool is_backward) {
  using enum AttentionProblem::Input;
  const AttentionProblem& p = *kernel.problem;
  const auto rounded = [&](T x) { return p.options.is_spelt_out ? as_stored(p.dtype, x) : x; };
  for (int64_t head = 0; head < p.heads(); ++head) {
    const auto read = [&](int input, int64_t member, int64_t rows, int64_t columns) {
      std::vector<T> matrix(rows * columns);
      for (int64_t i = 0; i < rows; ++i) {
        const int64_t at = p.offset(p.inputs[input], head, member) + i * p.inputs[input].row_stride;
        convert_from(p.dtype, element_at(kernel.inputs[input], p.dtype, at), 1, columns, &matrix[i * columns]);
      }
      return matrix;
    };
    const auto write = [&](int output, int64_t member, int64_t rows, int64_t columns, const std::vector<T>& matrix) {
      for (int64_t i = 0; i < rows; ++i) {
        const int64_t at = p.offset(p.outputs[output], head, member) + i * p.outputs[output].row_stride;
        convert_to(p.dtype, element_at(kernel.outputs[output], p.dtype, at), 1, columns, &matrix[i * columns]);
      }
    };
    const int64_t d = p.depth;
    const int64_t e = p.value_depth;
    const std::vector<T> k = read(kKey, 0, p.keys, d);
    const std::vector<T> v = read(kValue, 0, p.keys, e);
    std::vector<T> dk(k.size());
    std::vector<T> dv(v.size());
    for (int64_t member = 0; member < p.group(); ++member) {
      const std::vector<T> q = read(kQuery, member, p.queries, d);
      const std::vector<T> dout = is_backward ? read(kOutputGradient, member, p.queries, e) : std::vector<T>();
      std::vector<T> out(p.queries * (is_backward ? d : e));
      std::vector<T> w(p.keys);
      std::vector<T> dw(p.keys);
      std::vector<char> hidden(p.keys);
      const int64_t mask = p.offset(p.inputs[kMask], head, member);
      for (int64_t i = 0; i < p.queries; ++i) {
        T most = -INFINITY;
        for (int64_t j = 0; j < p.keys; ++j) {
          T s = 0;
          for (int64_t l = 0; l < d; ++l) s += q[i * d + l] * k[j * d + l];
          s = rounded(rounded(s) * static_cast<T>(p.options.scale));
          hidden[j] = p.options.is_causal && j > i;
          if (p.has_mask) {
            const int64_t at = mask + i * p.inputs[kMask].row_stride + j * p.mask_column_stride;
            const T m = load_element<T>(p.mask_dtype, kernel.inputs[kMask], at);
            if (p.mask_dtype != DType::kBool) s = rounded(s + m);
            if (p.mask_dtype == DType::kBool && m == 0) hidden[j] = 1;
          }
          w[j] = hidden[j] ? rounded(static_cast<T>(p.options.masked_score)) : s;
          most = apply(ElementwiseOp::kMaximum, most, w[j]);
        }
        const bool is_empty = most == -INFINITY && !p.options.is_spelt_out;
        double total = 0;
        for (T& x : w) total += x = is_empty ? 0 : std::exp(x - most);
        for (T& x : w) x = is_empty ? 0 : x / static_cast<T>(total);
        double mean = 0;
        for (int64_t j = 0; j < p.keys; ++j) {
          dw[j] = 0;
          for (int64_t l = 0; l < e && !is_backward; ++l) out[i * e + l] += w[j] * v[j * e + l];
          for (int64_t l = 0; l < e && is_backward; ++l) dw[j] += dout[i * e + l] * v[j * e + l];
          for (int64_t l = 0; l < e && is_backward; ++l) dv[j * e + l] += w[j] * dout[i * e + l];
          mean += w[j] * dw[j];
        }
        for (int64_t j = 0; j < p.keys && is_backward; ++j) {
          const T ds = hidden[j] ? 0 : w[j] * (dw[j] - static_cast<T>(mean)) * static_cast<T>(p.options.scale);
          for (int64_t l = 0; l < d; ++l) out[i * d + l] += ds * k[j * d + l];
          for (int64_t l = 0; l < d; ++l) dk[j * d + l] += ds * q[i * d + l];
        }
      }
      write(kQuery, member, p.queries, is_backward ? d : e, out);
    }
    if (is_backward) write(kKey, 0, p.keys, d, dk);
    if (is_backward) write(kValue, 0, p.keys, e, dv);
  }
}

}  // namespace

template <>
KernelFault run(const AttentionKernel& kernel, Threads& /*threads*/) {
  (kernel.problem->dtype == DType::kF64 ? attend<double> : attend<float>)(kernel, false);
  return {};
}

template <>
KernelFault run(const AttentionGradKernel& kernel, Threads& /*threads*/) {
  (kernel.problem->dtype == DType::kF64 ? attend<double> : attend<float>)(kernel, true);
  return {};
}

}  // namespace spmdrun::cpu
