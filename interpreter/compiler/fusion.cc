#include "interpreter/compiler/fusion.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace spmdrun {
namespace {

using Node = FusedComputation::Node;
using Strides = std::array<int64_t, kMaxKernelDims>;

constexpr size_t kMaxFusedSteps = kMaxFusedNodes - kMaxKernelInputs - kMaxFusedNumbers;

// As `tensor` broadcasts to `ndim` dimensions. One of size 1 has a stride of 0, so that equal accesses compare equal.
Strides broadcast_strides(const Tensor& tensor, size_t ndim) {
  Strides strides{};
  for (int d = tensor.ndim() - 1, e = static_cast<int>(ndim) - 1; d >= 0 && e >= 0; --d, --e) {
    strides[e] = tensor.shape[d] == 1 ? 0 : tensor.strides[d];
  }
  return strides;
}

bool is_same_access(const Tensor& a, const Tensor& b, size_t ndim) {
  return a.place.buffer == b.place.buffer && a.place.offset == b.place.offset &&
         broadcast_strides(a, ndim) == broadcast_strides(b, ndim);
}

const Shape& iteration_shape(const FusibleStep& step) {
  return step.reduction ? step.operands[0].tensor->shape : step.out->shape;
}

// The number, if all ranks have the same one before the run.
std::optional<double> constant_of(const FusibleStep::Operand& operand) {
  const PerRank<Scalar>* literal = operand.number.literal;
  return literal != nullptr && literal->axes() == 0 ? std::optional(literal->at(0).as_real()) : std::nullopt;
}

// Joins the dimensions that follow one another in every tensor, but keeps the rows of a reduction apart.
void merge_fused_dimensions(FusedComputation& computation) {
  std::vector<Strides*> all;
  for (FusedComputation::Tensor& tensor : computation.inputs) all.push_back(&tensor.strides);
  for (FusedComputation::Tensor& tensor : computation.outputs) all.push_back(&tensor.strides);
  Shape& shape = computation.shape;
  size_t kept = 0;
  for (size_t d = 0; d < shape.size(); ++d) {
    const int64_t size = shape[d];
    if (size == 1) continue;
    const bool is_row = computation.reduces_rows && d + 1 == shape.size();
    const auto follows = [&](const Strides* strides) { return (*strides)[kept - 1] == (*strides)[d] * size; };
    if (kept == 0 || is_row || !std::ranges::all_of(all, follows)) shape[kept++] = 1;
    shape[kept - 1] *= size;
    for (Strides* strides : all) (*strides)[kept - 1] = (*strides)[d];
  }
  shape.resize(kept);
  if (shape.empty()) shape = {1};
  for (Strides* strides : all) std::fill(strides->begin() + static_cast<ptrdiff_t>(kept), strides->end(), 0);
}

class FusionBuilder {
 public:
  explicit FusionBuilder(const FusionGroup::Part& part) : part_(part) {
    computation_.shape = iteration_shape(part.steps[0]);
    for (const FusibleStep& step : part.steps) {
      const Shape& shape = iteration_shape(step);
      computation_.reduces_rows |= step.reduction || shape != computation_.shape;
      computation_.shape = std::max(computation_.shape, shape);
    }
  }

  Fusion build() && {
    for (size_t i = 0; i < part_.steps.size(); ++i) add_step(part_.steps[i], part_.is_stored[i]);
    for (size_t input = 0; input < computation_.inputs.size(); ++input) {
      fusion_.overwriters.push_back(overwriters_of(static_cast<int>(input)));
    }
    merge_fused_dimensions(computation_);
    return std::move(fusion_);
  }

 private:
  size_t ndim() const { return computation_.shape.size(); }

  int add_node(const Node& node, const Tensor* tensor) {
    computation_.nodes.push_back(node);
    tensors_.push_back(tensor);
    return static_cast<int>(tensors_.size()) - 1;
  }

  int node_of(const FusibleStep::Operand& operand, DType arithmetic) {
    step::TupleLaunch& launch = fusion_.launch;
    if (operand.tensor == nullptr) {
      launch.numbers.push_back(operand.number);
      const int argument = static_cast<int>(launch.numbers.size()) - 1;
      return add_node({.kind = Node::kNumber, .dtype = arithmetic, .is_per_row = true, .argument = argument}, nullptr);
    }
    const Tensor& tensor = *operand.tensor;
    const auto known = std::ranges::find_if(
        tensors_, [&](const Tensor* other) { return other != nullptr && is_same_access(*other, tensor, ndim()); });
    if (known != tensors_.end()) return static_cast<int>(known - tensors_.begin());
    const Strides strides = broadcast_strides(tensor, ndim());
    computation_.inputs.push_back({tensor.dtype, strides});
    launch.in.push_back(tensor.place);
    return add_node({.kind = Node::kLoad,
                     .dtype = tensor.dtype,
                     .is_per_row = computation_.reduces_rows && strides[ndim() - 1] == 0,
                     .argument = static_cast<int>(launch.in.size()) - 1},
                    &tensor);
  }

  void add_step(const FusibleStep& step, bool is_stored) {
    Node node{.kind = step.reduction ? Node::kReduce : Node::kElementwise,
              .dtype = step.out->dtype,
              .is_per_row = computation_.reduces_rows && step.out->shape != computation_.shape,
              .formula = step.map.formula,
              .arithmetic = step.reduction ? arithmetic_type(step.out->dtype) : step.map.arithmetic,
              .op = step.reduction.value_or(ReduceOp::kSum)};
    // A square is a product, bit for bit, and then a GPU's kernel carries no code for powers.
    const bool squares = node.formula == ElementwiseOp::kPow && constant_of(step.operands[1]) == 2.0 &&
                         step.operands[0].tensor != nullptr;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      node.operands[i] = node_of(step.operands[squares ? 0 : i], node.arithmetic);
    }
    if (squares) node.formula = ElementwiseOp::kMul;
    if (is_stored) {
      node.output = static_cast<int>(computation_.outputs.size());
      computation_.outputs.push_back({node.dtype, broadcast_strides(*step.out, ndim())});
      fusion_.launch.out.push_back(step.out->place);
    }
    add_node(node, step.out);
    fusion_.launch.instructions.push_back(step.instruction);
  }

  std::vector<int> overwriters_of(int input) const {
    const std::vector<Node>& nodes = computation_.nodes;
    const FusedComputation::Tensor& read = computation_.inputs[input];
    const auto is_its_load = [&](int at) {
      return at >= 0 && nodes[at].kind == Node::kLoad && nodes[at].argument == input;
    };
    std::vector<int> outputs;
    for (size_t at = nodes.size(); at-- > 0;) {
      const Node& node = nodes[at];
      const bool has_same_elements = node.output >= 0 && byte_size(node.dtype) == byte_size(read.dtype) &&
                                     computation_.outputs[node.output].strides == read.strides;
      if (has_same_elements) outputs.insert(outputs.begin(), node.output);
      if (std::ranges::any_of(node.operands, is_its_load)) break;
    }
    return outputs;
  }

  const FusionGroup::Part& part_;
  Fusion fusion_;
  FusedComputation& computation_ = fusion_.computation;
  std::vector<const Tensor*> tensors_;  // that each node loads or makes
};

}  // namespace

int FusionGroup::producer_of(const FusibleStep::Operand& operand) const {
  if (operand.tensor == nullptr) return -1;
  const auto found = std::ranges::find(steps_, operand.tensor->place.buffer,
                                       [](const FusibleStep& step) { return step.out->place.buffer; });
  return found == steps_.end() ? -1 : static_cast<int>(found - steps_.begin());
}

bool FusionGroup::is_read_by(const FusibleStep& step) const {
  return std::ranges::any_of(step.operands, [&](const auto& operand) { return producer_of(operand) >= 0; });
}

bool FusionGroup::is_one_for_each_row(const Shape& shape) const {
  return !shape.empty() && shape.size() == shape_.size() && shape.back() == 1 &&
         std::equal(shape.begin(), shape.end() - 1, shape_.begin());
}

bool FusionGroup::fits_shape(const FusibleStep& step) const {
  const Shape& shape = iteration_shape(step);
  if (shape == shape_) return true;
  return reduces_rows_ && !step.reduction && is_one_for_each_row(shape);
}

bool FusionGroup::accepts(const FusibleStep& step, const IsReadAfter& is_read_after) const {
  if (empty()) return true;
  if (steps_.size() == kMaxFusedSteps || !fits_shape(step)) return false;
  size_t inputs = inputs_.size();
  int numbers = numbers_;
  for (const FusibleStep::Operand& operand : step.operands) {
    const auto is_same = [&](const Tensor* other) { return is_same_access(*other, *operand.tensor, shape_.size()); };
    if (operand.tensor == nullptr) {
      ++numbers;
    } else if (const int producer = producer_of(operand); producer < 0) {
      inputs += std::ranges::none_of(inputs_, is_same) ? 1 : 0;
    } else if (!is_same(steps_[producer].out)) {
      return false;  // it reads other elements than its own, as through a transpose
    }
  }
  const auto outlives_step = [&](const FusibleStep& other) {
    return is_read_after(other.out->place.buffer, step.instruction);
  };
  return inputs <= kMaxKernelInputs && numbers <= kMaxFusedNumbers &&
         std::ranges::count_if(steps_, outlives_step) < kMaxKernelOutputs;
}

void FusionGroup::add(FusibleStep step) {
  if (empty()) shape_ = iteration_shape(step);
  reduces_rows_ |= step.reduction.has_value();
  for (const FusibleStep::Operand& operand : step.operands) {
    const auto is_same = [&](const Tensor* other) { return is_same_access(*other, *operand.tensor, shape_.size()); };
    if (operand.tensor == nullptr) {
      ++numbers_;
    } else if (producer_of(operand) < 0 && std::ranges::none_of(inputs_, is_same)) {
      inputs_.push_back(operand.tensor);
    }
  }
  steps_.push_back(std::move(step));
}

std::vector<FusionGroup::Part> FusionGroup::take_parts(const IsReadAfter& is_read_after) {
  const int count = static_cast<int>(steps_.size());
  const int last = steps_.back().instruction;
  const int64_t elements = element_count(shape_);
  // Union-find over the steps. One whose readers all run on other ranks joins no part.
  std::vector<int> parents(count);
  std::iota(parents.begin(), parents.end(), 0);
  const auto find = [&](int at) {
    while (parents[at] != at) at = parents[at] = parents[parents[at]];
    return at;
  };
  std::vector<bool> is_needed(count);
  std::vector<std::pair<BufferId, int>> readers;  // of the inputs that are not broadcast
  for (int at = count - 1; at >= 0; --at) {
    if (!is_needed[at] && !is_read_after(steps_[at].out->place.buffer, last)) continue;
    is_needed[at] = true;
    for (const FusibleStep::Operand& operand : steps_[at].operands) {
      int other = producer_of(operand);
      if (other >= 0) {
        is_needed[other] = true;
      } else if (operand.tensor != nullptr && operand.tensor->count() == elements) {
        const BufferId buffer = operand.tensor->place.buffer;
        readers.emplace_back(buffer, at);
        other = std::ranges::find(readers, buffer, &std::pair<BufferId, int>::first)->second;
      }
      if (other >= 0) parents[find(other)] = find(at);
    }
  }
  std::vector<Part> parts;
  std::vector<int> part_of_root(count, -1);
  for (int at = 0; at < count; ++at) {
    if (!is_needed[at]) continue;
    int& part = part_of_root[find(at)];
    if (part < 0) part = static_cast<int>(parts.size());
    if (part == std::ssize(parts)) parts.emplace_back();
    parts[part].is_stored.push_back(is_read_after(steps_[at].out->place.buffer, last));
    parts[part].steps.push_back(std::move(steps_[at]));
  }
  *this = {};
  return parts;
}

Fusion fuse(const FusionGroup::Part& part) { return FusionBuilder(part).build(); }

}  // namespace spmdrun
