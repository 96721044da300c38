// NCCL's max and min of floats drop a NaN. Its max and min of these integers keep it.
#pragma once

#include <cstdint>
#include <limits>

#include "ops/ir/element.h"
#include "placement/placement.h"

namespace spmdrun::cuda {

// NCCL has no 16-bit integer, so those floats have the keys of f32.
constexpr DType order_key_type(DType dtype) { return dtype == DType::kF64 ? DType::kI64 : DType::kI32; }

// A thread for each element turns a float into a signed integer of the same order, or back. A NaN becomes the integer
// that wins `op`, which turns back into a NaN.
struct OrderKeyBody {
  enum Direction : uint8_t { kToKeys, kFromKeys };

  Direction direction = kToKeys;
  ReduceOp op = ReduceOp::kMax;
  DType dtype = DType::kF32;
  const void* in = nullptr;
  void* out = nullptr;

  template <class Float, class Key>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    constexpr Key kGreatest = std::numeric_limits<Key>::max();
    // The bits of negative floats grow as the floats fall, so all but the sign are inverted.
    const auto flipped = [](Key bits) { return bits < 0 ? bits ^ kGreatest : bits; };
    if (direction == kFromKeys) {
      return store_element(dtype, out, thread, same_bits<Float>(flipped(static_cast<const Key*>(in)[thread])));
    }
    const auto value = load_element<Float>(dtype, in, thread);
    const Key winner = op == ReduceOp::kMax ? kGreatest : ~kGreatest;
    static_cast<Key*>(out)[thread] = value != value ? winner : flipped(same_bits<Key>(value));
  }

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    dtype == DType::kF64 ? run<double, int64_t>(thread) : run<float, int32_t>(thread);
  }
};

}  // namespace spmdrun::cuda
