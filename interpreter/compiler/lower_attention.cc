// Attention and its gradient, each as one kernel that reads its operands where they lie.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "interpreter/compiler/lower_ops.h"
#include "ops/primitives/align.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

using Problem = AttentionProblem;

// The tensor itself if its last two dimensions are row-major matrices, perhaps with gaps between the rows.
Tensor as_row_major_matrices(Planner& planner, const Tensor& tensor) {
  const int rows = tensor.ndim() - 2;
  const int64_t length = tensor.shape.back();
  const bool is_usable =
      (length == 1 || tensor.strides.back() == 1) && (tensor.shape[rows] == 1 || tensor.strides[rows] >= length);
  return is_usable ? tensor : planner.row_major(tensor, tensor.dtype);
}

// Lays a result out in the order of an operand, as PyTorch does. Heads that were split off a projection's columns can
// then be joined again without a copy.
const Tensor& new_result_like(Planner& planner, ValueId result, const Tensor& model) {
  std::vector<int> order = consecutive(model.ndim());
  std::stable_sort(order.begin(), order.end() - 1, [&](int a, int b) { return model.strides[a] > model.strides[b]; });
  std::vector<int> inverse(order.size());
  for (int d = 0; d < model.ndim(); ++d) inverse[order[d]] = d;
  planner.bind(result, planner.new_tensor(model.dtype, items_at(planner.shape_of(result), order)).permuted(inverse));
  return planner.tensor(result);
}

class ProblemBuilder {
 public:
  ProblemBuilder(const AttentionOptions& options, const Tensor& q, const Tensor& v) : batch_shape_(q.shape) {
    batch_shape_.resize(q.ndim() - 2);
    problem_.options = options;
    problem_.dtype = q.dtype;
    problem_.queries = q.shape[q.ndim() - 2];
    problem_.depth = q.shape.back();
    problem_.keys = v.shape[v.ndim() - 2];
    problem_.value_depth = v.shape.back();
    for (const bool is_in_group : {false, true}) {
      for (int d = 0; d < std::ssize(batch_shape_); ++d) {
        if (q.shape[d] == 1 || (v.shape[d] == 1) != is_in_group) continue;
        batch_dims_.push_back(d);
        problem_.group_dims += is_in_group ? 1 : 0;
      }
    }
    problem_.batch = items_at(batch_shape_, batch_dims_);
  }

  void add_input(Problem::Input which, const Tensor& tensor) {
    problem_.inputs[which] = strides_of(tensor);
    launch_.in.resize(std::max<size_t>(launch_.in.size(), which + 1));
    launch_.in[which] = tensor.place;
  }

  void add_mask(const Tensor& mask) {
    add_input(Problem::kMask, mask);
    problem_.has_mask = true;
    problem_.mask_dtype = mask.dtype;
    if (mask.shape[mask.ndim() - 2] == 1) problem_.inputs[Problem::kMask].row_stride = 0;
    problem_.mask_column_stride = mask.shape.back() == 1 ? 0 : mask.strides.back();
  }

  void add_output(const Tensor& tensor) {
    problem_.outputs.at(launch_.out.size()) = strides_of(tensor);
    launch_.out.push_back(tensor.place);
  }

  template <class Chosen>
  void launch(Planner& planner) && {
    const int64_t work = saturating_multiply(element_count(batch_shape_) * problem_.queries, problem_.keys);
    Chosen kernel;
    kernel.problem = std::make_shared<const Problem>(std::move(problem_));
    launch_.kernel = std::move(kernel);
    launch_fusion_group(planner);
    planner.add_before_group(planner.boxed(launch_), launch_.in, launch_.out, work);
  }

 private:
  Problem::Tensor strides_of(const Tensor& tensor) const {
    Problem::Tensor strides;
    for (size_t i = 0; i < batch_dims_.size(); ++i) {
      strides.batch_strides[i] = tensor.shape[batch_dims_[i]] == 1 ? 0 : tensor.strides[batch_dims_[i]];
    }
    const int rows = tensor.ndim() - 2;
    strides.row_stride = tensor.shape[rows] == 1 ? tensor.shape.back() : tensor.strides[rows];
    return strides;
  }

  Shape batch_shape_;
  std::vector<int> batch_dims_;  // the tensors' dimension for each of the problem's
  Problem problem_;
  step::TupleLaunch launch_;
};

template <class Chosen>
void lower_attention(Planner& planner, const Instruction& instruction, const AttentionOptions& options) {
  constexpr bool kIsGradient = std::is_same_v<Chosen, AttentionGradKernel>;
  const std::vector<ValueId>& operands = instruction.operands;
  if (std::ranges::any_of(operands, [&](ValueId operand) { return planner.tensor(operand).count() == 0; })) {
    for (const ValueId result : instruction.results) planner.fill_with_zeros(planner.new_result(result));
    return;
  }
  std::vector<Tensor> qkv;
  for (int i = 0; i < Problem::kMask; ++i) qkv.push_back(as_row_major_matrices(planner, planner.tensor(operands[i])));
  ProblemBuilder problem(options, qkv[Problem::kQuery], qkv[Problem::kValue]);
  for (const auto which : {Problem::kQuery, Problem::kKey, Problem::kValue}) problem.add_input(which, qkv[which]);
  if (operands.size() - (kIsGradient ? 1 : 0) > Problem::kMask)
    problem.add_mask(planner.tensor(operands[Problem::kMask]));
  if (kIsGradient) {
    problem.add_input(Problem::kOutputGradient, as_row_major_matrices(planner, planner.tensor(operands.back())));
  }
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    problem.add_output(new_result_like(planner, instruction.results[i], qkv[i]));
  }
  std::move(problem).launch<Chosen>(planner);
}

}  // namespace

void lower(Planner& planner, const Instruction& instruction, const op::Attention& attention) {
  lower_attention<AttentionKernel>(planner, instruction, attention);
}

void lower(Planner& planner, const Instruction& instruction, const op::AttentionGrad& attention) {
  lower_attention<AttentionGradKernel>(planner, instruction, attention);
}

}  // namespace spmdrun
