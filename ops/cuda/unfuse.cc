#include "ops/cuda/unfuse.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "ops/cuda/row_order.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

class Unfuser {
 public:
  Unfuser(const FusedKernel& kernel, std::span<std::byte> scratch)
      : kernel_(kernel), computation_(*kernel.computation), nodes_(computation_.nodes), scratch_(scratch) {
    assign_slots();
  }

  std::vector<Kernel> kernels() && {
    const std::vector<int64_t>& shape = computation_.shape;
    const int64_t room = std::ssize(scratch_) / slot_count_ / kSlotAlignment * kSlotAlignment / element_bytes_;
    // A piece is some entries of dimension `cut`, with all of the later ones.
    int cut = ndim() - 1;
    int64_t inner = 1;
    while (cut > 0 && inner * shape[cut] <= room) inner *= shape[cut--];
    const int64_t step = std::min(shape[cut], room / inner);
    if (computation_.reduces_rows && room < shape.back()) {
      fail(ErrorCode::kInternalError, {}, "a row of a fused kernel does not fit in the GPU's scratch");
    }
    slot_bytes_ = round_up(step * inner * element_bytes_, kSlotAlignment);
    std::ranges::copy(shape, piece_.begin());
    std::fill_n(piece_.begin(), cut, 1);
    const int64_t outer = std::accumulate(shape.begin(), shape.begin() + cut, int64_t{1}, std::multiplies());
    for (int64_t index = 0; index < outer; ++index) {
      for (int64_t d = cut - 1, rest = index; d >= 0; rest /= shape[d--]) start_[d] = rest % shape[d];
      for (start_[cut] = 0; start_[cut] < shape[cut]; start_[cut] += step) {
        piece_[cut] = std::min(step, shape[cut] - start_[cut]);
        for (size_t at = 0; at < nodes_.size(); ++at) add_node(static_cast<int>(at));
      }
    }
    return std::move(kernels_);
  }

 private:
  using Node = FusedComputation::Node;
  using Sizes = std::array<int64_t, kMaxKernelDims>;
  static constexpr int64_t kSlotAlignment = 64;

  int ndim() const { return static_cast<int>(computation_.shape.size()); }

  // Linear scan allocation. Slot 0 is for the operand of a reduction, if that has to be made contiguous.
  void assign_slots() {
    std::vector<size_t> last_use(nodes_.size());
    for (size_t at = 0; at < nodes_.size(); ++at) {
      for (const int operand : nodes_[at].operands) {
        if (operand >= 0) last_use[operand] = at;
      }
    }
    std::vector<size_t> busy_until = {nodes_.size()};
    slots_.resize(nodes_.size());
    for (size_t at = 0; at < nodes_.size(); ++at) {
      const Node& node = nodes_[at];
      if (node.kind == Node::kNumber) continue;
      element_bytes_ = std::max(element_bytes_, byte_size(node.dtype));
      if (node.kind == Node::kLoad || node.output >= 0) continue;
      slots_[at] = std::ranges::find_if(busy_until, [&](size_t until) { return until < at; }) - busy_until.begin();
      if (slots_[at] == std::ssize(busy_until)) busy_until.emplace_back();
      busy_until[slots_[at]] = last_use[at];
    }
    slot_count_ = std::ssize(busy_until);
  }

  ElementwiseOperand piece_of(const FusedComputation::Tensor& tensor, const void* data) const {
    const int64_t offset = std::inner_product(start_.begin(), start_.end(), tensor.strides.begin(), int64_t{0});
    ElementwiseOperand piece{static_cast<const std::byte*>(data) + offset * byte_size(tensor.dtype), tensor.dtype};
    std::ranges::copy(tensor.strides, piece.strides);
    return piece;
  }

  ElementwiseOperand in_slot(int64_t slot, DType dtype, bool is_per_row) const {
    ElementwiseOperand value{scratch_.data() + slot * slot_bytes_, dtype};
    int64_t stride = 1;
    for (int d = ndim() - (is_per_row ? 2 : 1); d >= 0; stride *= piece_[d--]) value.strides[d] = stride;
    return value;
  }

  ElementwiseOperand output_of(const Node& node) const {
    return piece_of(computation_.outputs[node.output], kernel_.outputs[node.output]);
  }

  ElementwiseOperand value_of(int at) const {
    const Node& node = nodes_[at];
    if (node.kind == Node::kNumber) {
      return {.real = kernel_.numbers[node.argument].real, .integer = kernel_.numbers[node.argument].integer};
    }
    if (node.kind == Node::kLoad) return piece_of(computation_.inputs[node.argument], kernel_.inputs[node.argument]);
    return node.output >= 0 ? output_of(node) : in_slot(slots_[at], node.dtype, node.is_per_row);
  }

  ElementwiseKernel map_into(const ElementwiseOperand& out, bool is_per_row) const {
    ElementwiseKernel map{.ndim = ndim(), .out = const_cast<void*>(out.data), .out_dtype = out.dtype};
    std::ranges::copy(piece_, map.shape);
    std::ranges::copy(out.strides, map.out_strides);
    if (is_per_row) map.shape[ndim() - 1] = 1;
    return map;
  }

  void add_copy(const ElementwiseOperand& from, const ElementwiseOperand& to, bool is_per_row) {
    ElementwiseKernel copy = map_into(to, is_per_row);
    copy.arithmetic = arithmetic_type(from.dtype);
    copy.operands[0] = from;
    kernels_.emplace_back(copy);
  }

  void add_reduction(const Node& node, void* out) {
    ElementwiseOperand in = value_of(node.operands[0]);
    const ElementwiseOperand packed = in_slot(0, node.dtype, false);
    bool is_contiguous = true;
    for (int d = 0; d < ndim(); ++d) is_contiguous &= piece_[d] == 1 || in.strides[d] == packed.strides[d];
    if (!is_contiguous) add_copy(std::exchange(in, packed), packed, false);
    const int64_t rows = std::accumulate(piece_.begin(), piece_.begin() + ndim() - 1, int64_t{1}, std::multiplies());
    kernels_.emplace_back(ReduceKernel{node.op, {rows, piece_[ndim() - 1], 1}, in.data, node.dtype, out, node.dtype});
  }

  void add_node(int at) {
    const Node& node = nodes_[at];
    if (node.kind == Node::kLoad && node.output >= 0) add_copy(value_of(at), output_of(node), node.is_per_row);
    if (node.kind == Node::kReduce) add_reduction(node, const_cast<void*>(value_of(at).data));
    if (node.kind != Node::kElementwise) return;
    ElementwiseKernel map = map_into(value_of(at), node.is_per_row);
    map.formula = node.formula;
    map.arithmetic = node.arithmetic;
    for (int i = 0; i < operand_count(node.formula); ++i) map.operands[i] = value_of(node.operands[i]);
    kernels_.emplace_back(map);
  }

  const FusedKernel& kernel_;
  const FusedComputation& computation_;
  const std::vector<Node>& nodes_;
  std::span<std::byte> scratch_;
  std::vector<int64_t> slots_;  // of the nodes that are computed and not stored
  int64_t slot_count_ = 1;
  int element_bytes_ = 1;
  int64_t slot_bytes_ = 0;
  Sizes start_{};
  Sizes piece_{};  // its shape
  std::vector<Kernel> kernels_;
};

}  // namespace

std::vector<Kernel> unfuse(const FusedKernel& kernel, std::span<std::byte> scratch) {
  return Unfuser(kernel, scratch).kernels();
}

}  // namespace spmdrun::cuda
