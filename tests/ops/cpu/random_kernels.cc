#include "tests/ops/cpu/random_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <memory>
#include <random>
#include <utility>

#include "ops/ir/element.h"

namespace spmdrun {
namespace {

using Node = FusedComputation::Node;

class Choices {
 public:
  explicit Choices(unsigned seed) : random_(seed) {}

  int below(int64_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

 private:
  std::mt19937 random_;
};

template <class Value>
HostTensor flat_tensor(DType dtype, int64_t count, const Value& value) {
  HostTensor tensor = HostTensor::zeros(dtype, {count});
  for (int64_t i = 0; i < count; ++i) store_element<double>(dtype, tensor.bytes.data(), i, value(i));
  return tensor;
}

class FusedMaker {
 public:
  FusedMaker(unsigned seed, int64_t elements) : choose_(seed), main_type_(any_type()) {
    computation_.reduces_rows = !choose_.one_in(3);
    int64_t length = choose_.among({1, 2, 3, 8, 17, 32, 64, 100, 513, 768, 1024, 1025, 2048, 3333, 5000});
    length = std::min(length, elements);
    computation_.shape = {length};
    for (int64_t room = elements / length; computation_.shape.size() < 4 && !choose_.one_in(4);) {
      computation_.shape.insert(computation_.shape.begin(), 1 + choose_.below(room));
      room /= computation_.shape[0];
    }
  }

  RandomKernel<FusedKernel> make() {
    add_load(false, main_type_);
    for (int steps = choose_.among({1, 3, 8, 18}); steps > 0; --steps) {
      if (computation_.reduces_rows && choose_.one_in(4)) {
        const int operand = earlier(false, false);
        add({.kind = Node::kReduce,
             .dtype = computation_.nodes[operand].dtype,
             .is_per_row = true,
             .op = choose_.among({ReduceOp::kSum, ReduceOp::kSum, ReduceOp::kMax, ReduceOp::kMin}),
             .operands = {operand, -1, -1}});
      } else {
        add_formula();
      }
    }
    for (size_t i = computation_.nodes.size(); i-- > 0 && made_.outputs.size() < kMaxKernelOutputs;) {
      Node& node = computation_.nodes[i];
      if (node.kind == Node::kLoad || node.kind == Node::kNumber || (!made_.outputs.empty() && !choose_.one_in(3)))
        continue;
      node.output = static_cast<int>(made_.outputs.size());
      made_.outputs.push_back(HostTensor::zeros(node.dtype, {add_tensor(computation_.outputs, node, false)}));
    }
    made_.kernel.computation = std::make_shared<FusedComputation>(computation_);
    return made_;
  }

 private:
  DType any_type() {
    return choose_.one_in(2) ? choose_.among({DType::kF32, DType::kBF16})
                             : static_cast<DType>(choose_.below(kDTypeCount));
  }
  DType usual_type() { return choose_.one_in(4) ? any_type() : main_type_; }

  int add(const Node& node) {
    computation_.nodes.push_back(node);
    return static_cast<int>(computation_.nodes.size()) - 1;
  }

  // Returns the elements that it spans.
  int64_t add_tensor(std::vector<FusedComputation::Tensor>& tensors, const Node& node, bool is_strided) {
    FusedComputation::Tensor& tensor = tensors.emplace_back(FusedComputation::Tensor{node.dtype});
    const int ndim = static_cast<int>(computation_.shape.size()) - (node.is_per_row ? 1 : 0);
    const bool is_transposed = is_strided && choose_.one_in(4);
    int64_t span = 1;
    int64_t stride = 1;
    for (int i = 0; i < ndim; ++i) {
      const int d = is_transposed ? i : ndim - 1 - i;
      if (is_strided && choose_.one_in(2)) continue;
      if (is_strided && choose_.one_in(4)) ++stride;
      tensor.strides[d] = stride;
      span += (computation_.shape[d] - 1) * stride;
      stride *= computation_.shape[d];
    }
    return span;
  }

  int add_load(bool is_per_row, DType dtype) {
    const Node node = {.kind = Node::kLoad,
                       .dtype = dtype,
                       .is_per_row = is_per_row,
                       .argument = static_cast<int>(made_.inputs.size())};
    const int64_t span = add_tensor(computation_.inputs, node, !made_.inputs.empty() && !choose_.one_in(3));
    const bool is_awkward = choose_.one_in(8);
    made_.inputs.push_back(flat_tensor(dtype, span, [&](int64_t /*i*/) -> double {
      if (is_awkward && choose_.one_in(100))
        return choose_.among<double>({NAN, INFINITY, -INFINITY, -0.0, 1e30, 1e-40});
      return dtype == DType::kBool ? choose_.below(2) : (choose_.below(6001) - 3000) / 997.0;
    }));
    return add(node);
  }

  // A recent node, or -1 if there is none of the kinds wanted.
  int earlier(bool is_per_row, bool or_other) {
    int found = -1;
    for (int i = static_cast<int>(computation_.nodes.size()) - 1; i >= 0 && (found < 0 || !choose_.one_in(3)); --i) {
      const Node& node = computation_.nodes[i];
      if (node.kind != Node::kNumber && (or_other || node.is_per_row == is_per_row)) found = i;
    }
    return found;
  }

  int other_operand(bool is_per_row) {
    if (numbers_ < kMaxFusedNumbers && choose_.one_in(4)) {
      const double number = choose_.among({2.0, 0.5, 8.0, 0.0, -1.0, 3.0, 0.1});
      made_.kernel.numbers[numbers_] = {number, static_cast<int64_t>(number)};
      return add({.kind = Node::kNumber, .is_per_row = true, .argument = numbers_++});
    }
    if (made_.inputs.size() < kMaxKernelInputs && choose_.one_in(2)) {
      return add_load(is_per_row || (computation_.reduces_rows && choose_.one_in(3)), usual_type());
    }
    return earlier(is_per_row, !is_per_row);
  }

  void add_formula() {
    using enum ElementwiseOp;
    Node node = {.kind = Node::kElementwise, .dtype = usual_type()};
    node.formula = choose_.one_in(3) ? static_cast<ElementwiseOp>(choose_.below(kElementwiseOpCount))
                                     : choose_.among({kAdd, kSub, kMul, kDiv, kCopy, kWhere, kEqual, kTanh});
    node.arithmetic = arithmetic_type(choose_.one_in(8) ? any_type() : node.dtype);
    const bool is_for_floats = needs_floats(node.formula) || divides_by_zero(node.formula, int64_t{0});
    if (is_for_floats && node.arithmetic == DType::kI64) node.arithmetic = DType::kF32;
    if (is_comparison(node.formula)) node.dtype = DType::kBool;
    node.is_per_row = choose_.one_in(4) && earlier(true, false) >= 0;
    const int count = operand_count(node.formula);
    const int main = choose_.below(count);
    for (int k = 0; k < count; ++k) {
      node.operands[k] =
          k == main ? earlier(node.is_per_row, !node.is_per_row && choose_.one_in(4)) : other_operand(node.is_per_row);
    }
    add(node);
  }

  Choices choose_;
  DType main_type_;
  FusedComputation computation_;
  RandomKernel<FusedKernel> made_;
  int numbers_ = 0;
};

class AttentionMaker {
 public:
  AttentionMaker(unsigned seed, int64_t length) : choose_(seed) {
    AttentionProblem& problem = problem_;
    problem.dtype = choose_.among({DType::kF32, DType::kF32, DType::kF64, DType::kBF16, DType::kBF16, DType::kF16});
    problem.options = {choose_.among({1.0, 0.125, 0.3, -0.5, 20.0}), choose_.one_in(2), -INFINITY, choose_.one_in(2)};
    if (problem.options.is_spelt_out)
      problem.options.masked_score = choose_.among<double>({-INFINITY, -INFINITY, -1e9, -1e4, -3});
    for (int dims = choose_.below(3); dims > 0; --dims) problem.batch.push_back(1 + choose_.below(dims + 1));
    problem.group_dims = choose_.below(std::ssize(problem.batch) + 1);
    problem.queries = choose_.one_in(8) ? 1 : 1 + choose_.below(length);
    problem.keys = choose_.one_in(2) ? problem.queries : 1 + choose_.below(length);
    problem.depth = choose_.among({1, 2, 3, 5, 8, 17});
    problem.value_depth = choose_.among({1, 2, 7, 8, 13});
    if (problem.queries * problem.keys < 2000 && choose_.one_in(2)) {
      problem.depth += choose_.among({24, 63});
      problem.value_depth += choose_.among({24, 56, 120});
    }
    problem.has_mask = !choose_.one_in(3);
    problem.mask_dtype = choose_.among({DType::kBool, DType::kBool, problem.dtype, DType::kF32});
  }

  RandomKernel<AttentionKernel> make(bool is_backward) {
    using enum AttentionProblem::Input;
    AttentionProblem& problem = problem_;
    RandomKernel<AttentionKernel> made;
    made.inputs.resize(kInputCount);
    const int spoilt = choose_.one_in(6) ? choose_.below(kInputCount) : -1;
    for (const int input : {kQuery, kKey, kValue, kOutputGradient}) {
      if (input == kOutputGradient && !is_backward) continue;
      const int64_t span = lay_out(problem.inputs[input], input);
      made.inputs[input] =
          flat_tensor(problem.dtype, span, [&](int64_t /*i*/) { return (choose_.below(33) - 16) / 16.0; });
      if (input == spoilt) {
        store_element(problem.dtype, made.inputs[input].bytes.data(), choose_.below(span),
                      choose_.among<double>({NAN, INFINITY}));
      }
    }
    if (problem.has_mask) made.inputs[kMask] = make_mask(spoilt == kMask);
    for (int output = 0; output < (is_backward ? 3 : 1); ++output) {
      const int64_t span = lay_out(problem.outputs[output], is_backward ? output : kOutputGradient);
      made.outputs.push_back(flat_tensor(problem.dtype, span, [](int64_t /*i*/) { return kUnwrittenElement; }));
    }
    made.kernel.problem = std::make_shared<AttentionProblem>(problem);
    return made;
  }

 private:
  // For a tensor with the shape of input `like`. Its rows may lie outside its batch. Returns the elements that it
  // spans.
  int64_t lay_out(AttentionProblem::Tensor& tensor, int like) {
    using enum AttentionProblem::Input;
    const bool is_per_key = like == kKey || like == kValue;
    const int64_t length = like == kQuery || like == kKey ? problem_.depth : problem_.value_depth;
    int64_t span = length;
    int64_t stride = length + choose_.among({0, 0, 3});
    const auto next = [&](int64_t size) {
      span += (size - 1) * stride;
      return std::exchange(stride, stride * size);
    };
    const int64_t rows = is_per_key ? problem_.keys : problem_.queries;
    const bool has_outer_rows = choose_.one_in(2);
    if (!has_outer_rows) tensor.row_stride = next(rows);
    for (size_t d = problem_.batch.size() - (is_per_key ? problem_.group_dims : 0); d-- > 0;) {
      tensor.batch_strides[d] = next(problem_.batch[d]);
    }
    if (has_outer_rows) tensor.row_stride = next(rows);
    return span;
  }

  HostTensor make_mask(bool is_spoilt) {
    AttentionProblem::Tensor& tensor = problem_.inputs[AttentionProblem::kMask];
    const int64_t rows = choose_.one_in(5) ? 1 : problem_.queries;
    const int64_t columns = choose_.one_in(8) ? 1 : problem_.keys;
    const bool is_transposed = choose_.one_in(4);
    tensor.row_stride = rows == 1 ? 0 : is_transposed ? 1 : columns;
    problem_.mask_column_stride = columns == 1 ? 0 : is_transposed ? rows : 1;
    int64_t span = rows * columns;
    for (size_t d = problem_.batch.size(); d-- > 0;) {
      if (choose_.one_in(2)) tensor.batch_strides[d] = std::exchange(span, span * problem_.batch[d]);
    }
    const int pattern = choose_.below(5);
    const int64_t edge = choose_.below(problem_.keys);
    const double low = choose_.among<double>({-INFINITY, -INFINITY, -1e9, -1e4});
    HostTensor mask = flat_tensor(problem_.mask_dtype, span, [&](int64_t at) -> double {
      const int64_t i = is_transposed ? at % rows : at / columns % rows;
      const int64_t j = is_transposed ? at / rows % columns : at % columns;
      const std::array<bool, 5> shows = {j <= i, j >= edge, j <= edge && i != edge, std::abs(i - j) < 20,
                                         !choose_.one_in(3)};
      if (problem_.mask_dtype == DType::kBool) return shows[pattern] ? 1 : 0;
      return shows[pattern] ? choose_.below(9) / 4.0 - 1 : low;
    });
    if (is_spoilt)
      store_element(mask.dtype, mask.bytes.data(), choose_.below(span), choose_.among<double>({NAN, INFINITY}));
    return mask;
  }

  Choices choose_;
  AttentionProblem problem_;
};

}  // namespace

RandomKernel<FusedKernel> random_fused(unsigned seed, int64_t elements) { return FusedMaker(seed, elements).make(); }

RandomKernel<AttentionKernel> random_attention(unsigned seed, int64_t length, bool is_backward) {
  return AttentionMaker(seed, length).make(is_backward);
}

}  // namespace spmdrun
