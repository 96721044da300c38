// Several elementwise steps in one pass. A thread loads eight elements of each operand, and takes them through a list
// of steps in its registers. Each step rounds as its store would, so the bits are those of one launch for each.
#pragma once

#include <cstdint>

#include "ops/cuda/quads.h"
#include "ops/ir/arithmetic.h"

namespace spmdrun::cuda {

// NOLINTBEGIN(modernize-avoid-c-arrays): GPU code cannot call the members of std::array

// Divides numbers below 2^31 with one multiplication, since a GPU has no instruction for it.
struct Divisor {
  uint32_t value = 1;
  uint32_t multiplier = uint32_t{1} << 31;
  uint32_t shift = 31;

  SPMDRUN_ANYWHERE uint32_t into(uint32_t number) const {
    return static_cast<uint32_t>(uint64_t{number} * multiplier >> shift);
  }
};

// Where a tensor keeps each of the chain's elements. The innermost dimension comes first.
struct ChainTensor {
  static constexpr int kMaxDims = 4;
  enum Quads : uint8_t {
    kWide,       // a quad's elements are neighbours, and aligned
    kRepeated,   // they are one element
    kScattered,  // anything else
  };

  const void* data = nullptr;
  DType dtype = DType::kF32;
  Quads quads = kScattered;
  uint8_t ndim = 1;
  Divisor sizes[kMaxDims - 1];
  uint32_t strides[kMaxDims] = {};

  SPMDRUN_ANYWHERE uint32_t offset_of(uint32_t element) const {
    uint32_t offset = 0;
    int d = 0;
    SPMDRUN_NOT_UNROLLED
    for (; d + 1 < ndim; ++d) {
      const uint32_t rest = sizes[d].into(element);
      offset += (element - rest * sizes[d].value) * strides[d];
      element = rest;
    }
    return offset + element * strides[d];
  }
};

struct ChainStep {
  // An operand is a slot, or one of these.
  static constexpr int8_t kPrevious = -1;
  static constexpr int8_t kNumber = -2;
  static constexpr int8_t kNowhere = -1;

  ElementwiseOp formula = ElementwiseOp::kCopy;
  int8_t operands[3] = {kNumber, kNumber, kNumber};
  DType rounding = DType::kF32;
  int8_t slot = kNowhere;   // that keeps the result
  int8_t store = kNowhere;  // an index into the chain's stores
  float numbers[3] = {};
};

// A thread's elements of one value.
struct Pack {
  static constexpr int kQuads = 2;
  Quad quads[kQuads];

  SPMDRUN_ANYWHERE float& operator[](int i) { return quads[i / kQuad].at[i % kQuad]; }
  SPMDRUN_ANYWHERE float operator[](int i) const { return quads[i / kQuad].at[i % kQuad]; }
};
constexpr int kPackElements = Pack::kQuads * kQuad;

// Left to itself, nvcc merges the moves from different slots into one with an index, and the slots leave the registers.
SPMDRUN_ANYWHERE void move_pack(const Pack& from, Pack& to) {
  SPMDRUN_UNROLLED
  for (int i = 0; i < kPackElements; ++i) {
    float value = from[i];
#ifdef __CUDA_ARCH__
    asm volatile("" : "+f"(value));
#endif
    to[i] = value;
  }
}

// The formulas that a chain can compute, apart from `where`, which has three operands.
struct ChainFormulas {
  static constexpr bool has(ElementwiseOp formula) {
    return operand_count(formula) < 3 && !info_of(formula).has(ElementwiseInfo::kLongCode);
  }

  template <int kRow = 0>
  SPMDRUN_ANYWHERE static void apply_to(ElementwiseOp formula, Pack& a, const Pack& b) {
    constexpr auto kFormula = static_cast<ElementwiseOp>(kRow);
    if constexpr (has(kFormula)) {
      if (formula == kFormula) {
        SPMDRUN_UNROLLED
        for (int i = 0; i < kPackElements; ++i) a[i] = apply(kFormula, a[i], b[i]);
        return;
      }
    }
    if constexpr (kRow + 1 < kElementwiseOpCount) apply_to<kRow + 1>(formula, a, b);
  }
};

struct ChainBody {
  static constexpr int kSlots = 4;
  static constexpr int kMaxSteps = 16;
  static constexpr int kMaxStores = 6;
  static constexpr int kWarp = 32;

  uint32_t elements = 0;
  int load_count = 0;
  int step_count = 0;
  ChainTensor loads[kSlots];  // each into the slot of its index, before any store
  ChainTensor stores[kMaxStores];
  ChainStep steps[kMaxSteps];

  int64_t threads() const { return (int64_t{elements} + kWarp * kPackElements - 1) / (kWarp * kPackElements) * kWarp; }

  // So that a warp's threads reach for neighbouring quads together.
  SPMDRUN_ANYWHERE static uint32_t first_element(uint32_t thread, int quad) {
    return ((thread / kWarp * Pack::kQuads + quad) * kWarp + thread % kWarp) * kQuad;
  }
  SPMDRUN_ANYWHERE bool goes_wide(const ChainTensor& tensor, uint32_t thread) const {
    return tensor.quads == ChainTensor::kWide && first_element(thread, Pack::kQuads - 1) + kQuad <= elements;
  }

  SPMDRUN_ANYWHERE Pack load_narrowly(const ChainTensor& tensor, uint32_t thread) const {
    Pack pack;
    const int stride = tensor.quads == ChainTensor::kRepeated ? kQuad : 1;
    SPMDRUN_NOT_UNROLLED
    for (int i = 0; i < kPackElements; i += stride) {
      const uint32_t element = first_element(thread, i / kQuad) + i % kQuad;
      const float value = element < elements ? load_one(tensor.dtype, tensor.data, tensor.offset_of(element)) : 0;
      SPMDRUN_UNROLLED
      for (int later = 0; later < kPackElements; ++later) pack[later] = later >= i ? value : pack[later];
    }
    return pack;
  }

  SPMDRUN_ANYWHERE void store(const ChainTensor& tensor, uint32_t thread, Pack pack) const {
    void* data = const_cast<void*>(tensor.data);
    if (goes_wide(tensor, thread)) {
      SPMDRUN_UNROLLED
      for (int q = 0; q < Pack::kQuads; ++q) {
        store_quad(tensor.dtype, data, tensor.offset_of(first_element(thread, q)) / kQuad, pack.quads[q]);
      }
      return;
    }
    SPMDRUN_NOT_UNROLLED
    for (int i = 0; i < kPackElements; ++i) {
      const uint32_t element = first_element(thread, i / kQuad) + i % kQuad;
      if (element < elements) store_one(tensor.dtype, data, tensor.offset_of(element), pack[0]);
      SPMDRUN_UNROLLED
      for (int next = 1; next < kPackElements; ++next) pack[next - 1] = pack[next];
    }
  }

  template <class Slots, class Use>
  SPMDRUN_ANYWHERE static void with_slot(int slot, Slots& slots, Use use) {
    static_assert(kSlots == 4);
    if (slot < 2) return slot == 0 ? use(slots[0]) : use(slots[1]);
    return slot == 2 ? use(slots[2]) : use(slots[3]);
  }

  SPMDRUN_ANYWHERE static Pack operand(const ChainStep& step, int index, const Pack& previous,
                                       const Pack (&slots)[kSlots]) {
    if (step.operands[index] == ChainStep::kPrevious) return previous;
    Pack pack;
    if (step.operands[index] == ChainStep::kNumber) {
      SPMDRUN_UNROLLED
      for (int i = 0; i < kPackElements; ++i) pack[i] = step.numbers[index];
      return pack;
    }
    with_slot(step.operands[index], slots, [&](const Pack& slot) { move_pack(slot, pack); });
    return pack;
  }

  SPMDRUN_ANYWHERE static void round_to(DType type, Pack& pack) {
    if (type == DType::kBF16) {
      SPMDRUN_UNROLLED
      for (int i = 0; i < kPackElements; ++i) pack[i] = from_bf16(to_bf16(pack[i]));
    } else if (type == DType::kF16) {
      SPMDRUN_UNROLLED
      for (int i = 0; i < kPackElements; ++i) pack[i] = from_f16(to_f16(pack[i]));
    } else {
      SPMDRUN_UNROLLED
      for (int i = 0; i < kPackElements; ++i) pack[i] = pack[i] != 0 ? 1.0F : 0.0F;
    }
  }

  SPMDRUN_ANYWHERE static void compute(const ChainStep& step, Pack& result, const Pack (&slots)[kSlots]) {
    const Pack b = operand(step, 1, result, slots);
    if (step.formula == ElementwiseOp::kWhere) {
      const Pack c = operand(step, 2, result, slots);
      result = operand(step, 0, result, slots);
      SPMDRUN_UNROLLED
      for (int i = 0; i < kPackElements; ++i) result[i] = apply(ElementwiseOp::kWhere, result[i], b[i], c[i]);
    } else {
      result = operand(step, 0, result, slots);
      ChainFormulas::apply_to(step.formula, result, b);
    }
    if (step.rounding != DType::kF32) round_to(step.rounding, result);
  }

  SPMDRUN_ANYWHERE void load(uint32_t thread, Pack (&slots)[kSlots]) const {
    SPMDRUN_UNROLLED
    for (int slot = 0; slot < kSlots; ++slot) {
      if (slot >= load_count) break;
      const ChainTensor& tensor = loads[slot];
      if (!goes_wide(tensor, thread)) continue;
      SPMDRUN_UNROLLED
      for (int q = 0; q < Pack::kQuads; ++q) {
        slots[slot].quads[q] = load_bits(tensor.dtype, tensor.data, tensor.offset_of(first_element(thread, q)) / kQuad);
      }
    }
    SPMDRUN_UNROLLED
    for (int slot = 0; slot < kSlots; ++slot) {
      if (slot >= load_count) break;
      if (goes_wide(loads[slot], thread)) {
        SPMDRUN_UNROLLED
        for (Quad& quad : slots[slot].quads) quad = widen(loads[slot].dtype, quad);
      } else {
        slots[slot] = load_narrowly(loads[slot], thread);
      }
    }
  }

  SPMDRUN_ANYWHERE void operator()(int64_t wide_thread) const {
    const auto thread = static_cast<uint32_t>(wide_thread);
    Pack slots[kSlots];
    load(thread, slots);
    Pack result;
    SPMDRUN_NOT_UNROLLED
    for (int index = 0; index < step_count; ++index) {
      const ChainStep& step = steps[index];
      compute(step, result, slots);
      if (step.store != ChainStep::kNowhere) store(stores[step.store], thread, result);
      if (step.slot == ChainStep::kNowhere) continue;
      with_slot(step.slot, slots, [&](Pack& slot) { move_pack(result, slot); });
    }
  }
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace spmdrun::cuda
