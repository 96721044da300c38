#include "tests/ops/cpu/references.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

#include "ops/ir/element.h"
#include "ops/ir/elementwise_op.h"

namespace spmdrun {
namespace {

using enum AttentionProblem::Input;

std::string difference(size_t output, int64_t element, double got, double want) {
  std::ostringstream text;
  text.precision(17);
  text << "element " << element << " of output " << output << " is " << got << ", not " << want;
  return text.str();
}

double element_of(const HostTensor& tensor, int64_t i) {
  return load_element<double>(tensor.dtype, tensor.bytes.data(), i);
}

struct Sum {
  double value = 0;
  double magnitude = 0;  // of its terms, before any cancel
  bool is_written = false;

  void add(double term, double size) {
    value += term;
    magnitude += size;
    is_written = true;
  }
};

class NaiveAttention {
 public:
  explicit NaiveAttention(const RandomKernel<AttentionKernel>& attention)
      : problem_(*attention.kernel.problem), is_backward_(attention.outputs.size() == 3) {
    for (const HostTensor& input : attention.inputs) {
      std::vector<double>& values = inputs_.emplace_back(input.bytes.size() / byte_size(input.dtype));
      for (size_t i = 0; i < values.size(); ++i) values[i] = element_of(input, static_cast<int64_t>(i));
    }
    for (const HostTensor& output : attention.outputs) sums.emplace_back(output.shape[0]);
    for (head_ = 0; head_ < problem_.heads(); ++head_) {
      for (member_ = 0; member_ < problem_.group(); ++member_) {
        for (int64_t i = 0; i < problem_.queries; ++i) add_query(i);
      }
    }
  }

  std::vector<std::vector<Sum>> sums;

 private:
  const double* row(int input, int64_t i) const {
    const AttentionProblem::Tensor& tensor = problem_.inputs[input];
    return &inputs_[input][problem_.offset(tensor, head_, member_) + i * tensor.row_stride];
  }
  Sum* sums_of(int output, int64_t i) {
    const AttentionProblem::Tensor& tensor = problem_.outputs[output];
    return &sums[output][problem_.offset(tensor, head_, member_) + i * tensor.row_stride];
  }
  double in_arithmetic(double x) const { return as_stored(arithmetic_type(problem_.dtype), x); }
  double rounded(double x) const {
    return problem_.options.is_spelt_out ? as_stored(problem_.dtype, in_arithmetic(x)) : in_arithmetic(x);
  }

  std::vector<double> weights_of(int64_t i, std::vector<bool>& hidden) const {
    const AttentionOptions& options = problem_.options;
    const double* q = row(kQuery, i);
    const double* k = row(kKey, 0);
    const double* mask = problem_.has_mask ? row(kMask, i) : nullptr;
    const bool is_bool = problem_.mask_dtype == DType::kBool;
    std::vector<double> weights(problem_.keys);
    double most = -INFINITY;
    for (int64_t j = 0; j < problem_.keys; ++j) {
      double score = 0;
      for (int64_t l = 0; l < problem_.depth; ++l) score += q[l] * k[j * problem_.inputs[kKey].row_stride + l];
      score = rounded(rounded(score) * in_arithmetic(options.scale));
      if (mask != nullptr && !is_bool) score = rounded(score + mask[j * problem_.mask_column_stride]);
      hidden[j] =
          (options.is_causal && j > i) || (mask != nullptr && is_bool && mask[j * problem_.mask_column_stride] == 0);
      weights[j] = hidden[j] ? rounded(options.masked_score) : score;
      most = apply(ElementwiseOp::kMaximum, most, weights[j]);
    }
    if (most == -INFINITY && !options.is_spelt_out) return std::vector<double>(problem_.keys);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - most);
    for (double& weight : weights) weight /= total;
    return weights;
  }

  static void add_scaled(Sum* to, const double* from, int64_t count, double factor, double size) {
    for (int64_t l = 0; l < count; ++l) to[l].add(factor * from[l], size * std::fabs(from[l]));
  }
  // The error of an exponential grows with the distance of its argument from zero.
  static double size_of(double weight) { return weight > 0 ? weight * (1 - std::log(weight) / 16) : 0; }

  void add_query(int64_t i) {
    std::vector<bool> hidden(problem_.keys);
    const std::vector<double> weights = weights_of(i, hidden);
    const double* v = row(kValue, 0);
    const int64_t v_stride = problem_.inputs[kValue].row_stride;
    const int64_t value_depth = problem_.value_depth;
    Sum* result = sums_of(0, i);
    if (!is_backward_) {
      for (int64_t j = 0; j < problem_.keys; ++j)
        add_scaled(result, v + j * v_stride, value_depth, weights[j], size_of(weights[j]));
      return;
    }
    const double* dout = row(kOutputGradient, i);
    std::vector<double> gradients(problem_.keys);
    Sum mean;
    Sum* dv = sums_of(kValue, 0);
    for (int64_t j = 0; j < problem_.keys; ++j) {
      for (int64_t l = 0; l < value_depth; ++l) gradients[j] += dout[l] * v[j * v_stride + l];
      mean.add(weights[j] * gradients[j], size_of(weights[j]) * std::fabs(gradients[j]));
      add_scaled(dv + j * problem_.outputs[kValue].row_stride, dout, value_depth, weights[j], size_of(weights[j]));
    }
    const double scale = problem_.options.scale;
    const double* q = row(kQuery, i);
    const double* k = row(kKey, 0);
    Sum* dk = sums_of(kKey, 0);
    for (int64_t j = 0; j < problem_.keys; ++j) {
      const double gradient = hidden[j] ? 0 : weights[j] * (gradients[j] - mean.value) * scale;
      const double size =
          hidden[j] ? 0 : size_of(weights[j]) * (std::fabs(gradients[j]) + mean.magnitude) * std::fabs(scale);
      add_scaled(result, k + j * problem_.inputs[kKey].row_stride, problem_.depth, gradient, size);
      add_scaled(dk + j * problem_.outputs[kKey].row_stride, q, problem_.depth, gradient, size);
    }
  }

  const AttentionProblem& problem_;
  bool is_backward_;
  std::vector<std::vector<double>> inputs_;
  int64_t head_ = 0;
  int64_t member_ = 0;
};

}  // namespace

void run_unfused(RandomKernel<FusedKernel>& fused, const std::function<void(const Kernel&)>& run) {
  using Node = FusedComputation::Node;
  const FusedComputation& computation = *fused.kernel.computation;
  const int ndim = static_cast<int>(computation.shape.size());
  const int64_t length = computation.shape.back();
  const int64_t rows = computation.elements() / length;
  std::vector<HostTensor> values(computation.nodes.size());
  std::vector<ElementwiseOperand> operands(computation.nodes.size());
  for (size_t i = 0; i < computation.nodes.size(); ++i) {
    const Node& node = computation.nodes[i];
    ElementwiseOperand& own = operands[i];
    if (node.kind == Node::kNumber) {
      own.real = fused.kernel.numbers[node.argument].real;
      own.integer = fused.kernel.numbers[node.argument].integer;
      continue;
    }
    values[i] = HostTensor::zeros(node.dtype, {node.is_per_row ? rows : rows * length});
    own = {values[i].bytes.data(), node.dtype};
    int64_t stride = 1;
    for (int d = ndim - (node.is_per_row ? 2 : 1); d >= 0; stride *= computation.shape[d--]) own.strides[d] = stride;
    ElementwiseKernel map{node.formula, node.arithmetic, ndim, {}, {}, values[i].bytes.data(), node.dtype};
    std::ranges::copy(computation.shape, map.shape);
    std::ranges::copy(own.strides, map.out_strides);
    if (node.is_per_row) map.shape[ndim - 1] = 1;
    if (node.kind == Node::kReduce) {
      const ElementwiseOperand& from = operands[node.operands[0]];
      run(ReduceKernel{node.op, {rows, length, 1}, from.data, from.dtype, map.out, node.dtype});
    } else {
      if (node.kind == Node::kLoad) {
        map.arithmetic = arithmetic_type(node.dtype);
        map.operands[0] = {fused.inputs[node.argument].bytes.data(), node.dtype};
        std::ranges::copy(computation.inputs[node.argument].strides, map.operands[0].strides);
      }
      for (int k = 0; k < 3 && node.operands[k] >= 0; ++k) map.operands[k] = operands[node.operands[k]];
      merge_dimensions(map);
      run(map);
    }
    if (node.output >= 0) fused.outputs[node.output].bytes = values[i].bytes;
  }
}

std::string first_different_bits(const std::vector<HostTensor>& got, const std::vector<HostTensor>& want) {
  for (size_t output = 0; output < want.size(); ++output) {
    if (got[output].bytes == want[output].bytes) continue;
    const int size = byte_size(want[output].dtype);
    for (int64_t i = 0; i < want[output].shape[0]; ++i) {
      if (std::memcmp(&got[output].bytes[i * size], &want[output].bytes[i * size], size) == 0) continue;
      const double one = element_of(got[output], i);
      const double other = element_of(want[output], i);
      if (!std::isnan(one) || !std::isnan(other)) return difference(output, i, one, other);
    }
  }
  return "";
}

std::string first_wrong_element(const RandomKernel<AttentionKernel>& attention) {
  const DType dtype = attention.kernel.problem->dtype;
  // A 16-bit kernel may round a factor, and then the result. Weights may be lost below the least normal number.
  const double tolerance =
      128 * unit_roundoff(arithmetic_type(dtype)) + (is_half(dtype) ? 2.5 * unit_roundoff(dtype) : 0);
  const double least = dtype == DType::kF16 ? 1e-4 : dtype == DType::kF64 ? 1e-300 : 1e-32;
  const NaiveAttention naive(attention);
  for (size_t output = 0; output < naive.sums.size(); ++output) {
    for (int64_t i = 0; i < std::ssize(naive.sums[output]); ++i) {
      const Sum& want = naive.sums[output][i];
      const double got = element_of(attention.outputs[output], i);
      const bool is_right = !want.is_written ? got == kUnwrittenElement
                            : std::isfinite(want.value)
                                ? std::fabs(got - want.value) <= tolerance * want.magnitude + least
                                : !std::isfinite(got);
      if (!is_right) return difference(output, i, got, want.is_written ? want.value : kUnwrittenElement);
    }
  }
  return "";
}

}  // namespace spmdrun
