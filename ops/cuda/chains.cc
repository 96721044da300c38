#include "ops/cuda/chains.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

namespace spmdrun::cuda {
namespace {

// Element counts and offsets must stay below this, since a chain indexes in 32 bits.
constexpr int64_t kLimit = int64_t{1} << 31;

// A tensor as a function of the element's number, with the fewest dimensions and the innermost first. Two views are
// equal if and only if they put every element in the same place.
struct View {
  uintptr_t address = 0;
  DType dtype = DType::kF32;
  int ndim = 0;
  std::array<int64_t, ChainTensor::kMaxDims> sizes{};
  std::array<int64_t, ChainTensor::kMaxDims> strides{};

  bool operator==(const View&) const = default;
};

std::optional<View> view_of(const ElementwiseKernel& kernel, const void* data, DType dtype, const int64_t* strides) {
  if (!fits_in_quads(dtype)) return std::nullopt;
  View view{reinterpret_cast<uintptr_t>(data), dtype};
  int64_t extent = 1;
  for (int d = kernel.ndim - 1; d >= 0; --d) {
    if (kernel.shape[d] == 1) continue;
    if (strides[d] < 0 || strides[d] >= kLimit) return std::nullopt;
    extent += (kernel.shape[d] - 1) * strides[d];
    if (view.ndim > 0 && strides[d] == view.strides[view.ndim - 1] * view.sizes[view.ndim - 1]) {
      view.sizes[view.ndim - 1] *= kernel.shape[d];
      continue;
    }
    if (view.ndim == ChainTensor::kMaxDims) return std::nullopt;
    view.sizes[view.ndim] = kernel.shape[d];
    view.strides[view.ndim++] = strides[d];
  }
  view.ndim = std::max(view.ndim, 1);
  return extent < kLimit ? std::optional(view) : std::nullopt;
}

Divisor divisor_of(int64_t size) {
  const auto value = static_cast<uint32_t>(size);
  const auto shift = static_cast<uint32_t>(31 + std::bit_width(value - 1));
  return {value, static_cast<uint32_t>(((uint64_t{1} << shift) + value - 1) / value), shift};
}

ChainTensor tensor_of(const View& view, bool wide) {
  ChainTensor tensor{reinterpret_cast<const void*>(view.address), view.dtype};
  tensor.ndim = static_cast<uint8_t>(view.ndim);
  bool rows_are_aligned = starts_a_quad(view.dtype, tensor.data);
  for (int d = 0; d < view.ndim; ++d) {
    if (d + 1 < view.ndim) tensor.sizes[d] = divisor_of(view.sizes[d]);
    tensor.strides[d] = static_cast<uint32_t>(view.strides[d]);
    rows_are_aligned = rows_are_aligned && (d == 0 || view.strides[d] % kQuad == 0);
  }
  if (view.ndim > 1 && view.sizes[0] % kQuad != 0) return tensor;
  if (view.strides[0] == 0) tensor.quads = ChainTensor::kRepeated;
  if (view.strides[0] == 1 && rows_are_aligned && wide) tensor.quads = ChainTensor::kWide;
  return tensor;
}

ElementwiseKernel with_square_as_product(ElementwiseKernel kernel) {
  if (kernel.formula == ElementwiseOp::kPow && kernel.operands[1].data == nullptr && kernel.operands[1].real == 2) {
    kernel.formula = ElementwiseOp::kMul;
    kernel.operands[1] = kernel.operands[0];
  }
  return kernel;
}

// Allocates registers for a loop group. A value is numbered by its load, or from kSlots on by its step.
class ChainBuilder {
 public:
  // False if a body cannot take the kernel, after which no other may be added.
  bool add(const ElementwiseKernel& kernel) {
    const int64_t elements = std::accumulate(kernel.shape, kernel.shape + kernel.ndim, int64_t{1}, std::multiplies());
    if (kernel.arithmetic != DType::kF32 ||
        (kernel.formula != ElementwiseOp::kWhere && !ChainFormulas::has(kernel.formula)) || elements == 0 ||
        elements >= kLimit) {
      return false;
    }
    elements_ = elements;
    const std::optional<View> out = view_of(kernel, kernel.out, kernel.out_dtype, kernel.out_strides);
    if (!out) return false;

    Link link{{.formula = kernel.formula}, *out};
    for (int i = 0; i < operand_count(kernel.formula); ++i) {
      const ElementwiseOperand& operand = kernel.operands[i];
      link.step.numbers[i] = static_cast<float>(operand.real);
      if (operand.data == nullptr) continue;
      link.values[i] = value_in(view_of(kernel, operand.data, operand.dtype, operand.strides));
      if (link.values[i] == kNoValue) return false;
    }
    link.loads = static_cast<int>(loads_.size());
    links_.push_back(link);
    return true;
  }

  int length() const { return static_cast<int>(links_.size()); }

  // The first `length` steps, unless they need more slots or stores than a body has.
  std::optional<ChainBody> body(int length, bool wide) const {
    ChainBody body{static_cast<uint32_t>(elements_), links_[length - 1].loads, length};
    const std::array<int, kValues> last_use = last_uses(length);
    std::array<int, ChainBody::kSlots> held{};  // the value in each slot
    for (int slot = 0; slot < ChainBody::kSlots; ++slot) {
      held[slot] = slot;
      if (slot < body.load_count) body.loads[slot] = tensor_of(loads_[slot], wide);
    }
    int8_t stores = 0;
    for (int index = 0; index < length; ++index) {
      const Link& link = links_[index];
      const int result = ChainBody::kSlots + index;
      ChainStep& step = body.steps[index] = link.step;
      for (size_t i = 0; i < link.values.size(); ++i) {
        if (link.values[i] == kNoValue) continue;
        const auto slot = static_cast<int8_t>(std::ranges::find(held, link.values[i]) - held.begin());
        step.operands[i] = index > 0 && link.values[i] == result - 1 ? ChainStep::kPrevious : slot;
      }
      if (last_use[result] > index) step.rounding = link.out.dtype;
      if (last_use[result] > index + 1) {
        auto* const free = std::ranges::find_if(held, [&](int value) { return last_use[value] <= index; });
        if (free == held.end()) return std::nullopt;
        *free = result;
        step.slot = static_cast<int8_t>(free - held.begin());
      }
      const auto overwrites = [&](const Link& later) { return later.out == link.out; };
      if (std::any_of(links_.begin() + index + 1, links_.begin() + length, overwrites)) continue;
      if (stores == ChainBody::kMaxStores) return std::nullopt;
      body.stores[stores] = tensor_of(link.out, wide);
      step.store = stores++;
    }
    return body;
  }

 private:
  static constexpr int kNoValue = -1;
  static constexpr int kValues = ChainBody::kSlots + ChainBody::kMaxSteps;

  struct Link {
    ChainStep step;
    View out;
    std::array<int, 3> values = {kNoValue, kNoValue, kNoValue};
    int loads = 0;  // of this step and those before
  };

  int value_in(const std::optional<View>& view) {
    if (!view) return kNoValue;
    for (int index = length() - 1; index >= 0; --index) {
      if (links_[index].out == *view) return ChainBody::kSlots + index;
    }
    const auto load = static_cast<size_t>(std::ranges::find(loads_, *view) - loads_.begin());
    if (load == ChainBody::kSlots) return kNoValue;
    if (load == loads_.size()) loads_.push_back(*view);
    return static_cast<int>(load);
  }

  std::array<int, kValues> last_uses(int length) const {
    std::array<int, kValues> last{};
    for (int index = 0; index < length; ++index) {
      for (const int value : links_[index].values) {
        if (value != kNoValue) last[value] = index;
      }
    }
    return last;
  }

  int64_t elements_ = 0;
  std::vector<View> loads_;
  std::vector<Link> links_;
};

}  // namespace

std::optional<ChainBody> chain_of(std::span<const Kernel> kernels, bool wide) {
  ChainBuilder chain;
  for (const Kernel& kernel : kernels.first(std::min<size_t>(kernels.size(), ChainBody::kMaxSteps))) {
    const auto* elementwise = std::get_if<ElementwiseKernel>(&kernel);
    if (elementwise == nullptr || !chain.add(with_square_as_product(*elementwise))) break;
  }
  for (int length = chain.length(); length > 0; --length) {
    if (std::optional<ChainBody> body = chain.body(length, wide)) return body;
  }
  return std::nullopt;
}

}  // namespace spmdrun::cuda
