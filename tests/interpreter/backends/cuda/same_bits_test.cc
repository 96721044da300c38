// Wide loads and graphs must leave memory just as one plain launch for each kernel does.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "ops/ir/element.h"
#include "tests/interpreter/backends/cuda/fused_examples.h"
#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {
namespace {

constexpr std::array kTypes = {DType::kF32, DType::kBF16, DType::kF16, DType::kBool};
constexpr int64_t kPoolElements = 1 << 13;
constexpr int64_t kPoolBytes = kPoolElements * 4;

// Device memory with a pool of elements for each of kTypes.
struct Pools {
  Device& device;
  std::byte* start;

  std::byte* at(DType type, int64_t element) const {
    const int64_t pool = std::find(kTypes.begin(), kTypes.end(), type) - kTypes.begin();
    return start + pool * kPoolBytes + element * byte_size(type);
  }
};

// The bits of every element after each of `rounds` calls of `work`. All NaNs count as one.
std::vector<uint32_t> results_of(const char* off, int rounds, const std::function<void(const Pools&, int)>& work) {
  const FeaturesOff features(off);
  const auto backend = open_cuda_backend(line_of(1));
  backend->prepare({}, 0, in_a_minute());
  Device& device = backend->device(0);
  std::vector<std::byte> fresh(kTypes.size() * kPoolBytes);
  std::vector<std::byte> after(fresh.size());
  const Pools pools{device, device.allocate(fresh.size())};
  std::mt19937 random;
  std::vector<uint32_t> bits;
  for (const DType type : kTypes) {
    for (int64_t i = 0; i < kPoolElements; ++i) {
      const double value = static_cast<int>(random() % 2001) / 257.0 - 3;
      store_element(type, Pools{device, fresh.data()}.at(type, 0), i, random() % 4 == 0 ? 0 : value);
    }
  }
  for (int round = 0; round < rounds; ++round) {
    device.upload(pools.start, fresh.data(), fresh.size(), in_a_minute());
    work(pools, round);
    device.download(after.data(), pools.start, after.size(), in_a_minute());
    for (const DType type : kTypes) {
      for (int64_t i = 0; i < kPoolElements; ++i) {
        const auto value = load_element<float>(type, Pools{device, after.data()}.at(type, 0), i);
        bits.push_back(std::isnan(value) ? ~0U : same_bits<uint32_t>(value));
      }
    }
  }
  return bits;
}

void check_same_bits(int rounds, const std::function<void(const Pools&, int)>& work) {
  on_each_machine({1}, [&] {
    const std::vector<uint32_t> plain = results_of("all", rounds, work);
    for (const std::string off : {"", "graphs"}) {
      const std::vector<uint32_t> bits = results_of(off.c_str(), rounds, work);
      const auto alike =
          static_cast<size_t>(std::mismatch(bits.begin(), bits.end(), plain.begin()).first - bits.begin());
      CHECK_MESSAGE(alike == bits.size(), "without '", off, "', round ", alike / (kTypes.size() * kPoolElements),
                    " differs");
    }
  });
}

// Elementwise kernels of one shape, on tensors that often coincide and sometimes overlap in part.
class RandomMaps {
 public:
  RandomMaps(const Pools& pools, int seed) : pools_(pools), random_(seed) {
    shape_ = kShapes[seed % kShapes.size()];
    for (int i = 0; i < 2 + seed % 7; ++i) tensors_.push_back(new_tensor());
  }

  ElementwiseKernel next() {
    while (true) {
      const Tensor& out = tensors_[pick(tensors_.size())];
      ElementwiseKernel map{
          .formula = next_formula(), .ndim = 3, .out = pools_.at(out.dtype, out.first), .out_dtype = out.dtype};
      std::copy(shape_.begin(), shape_.end(), map.shape);
      std::copy(out.strides.begin(), out.strides.end(), map.out_strides);
      bool is_valid = true;
      for (int i = 0; i < operand_count(map.formula); ++i) {
        map.operands[i].real = pick(2) == 0 ? 2 : -0.3;
        if (pick(4) == 0) continue;
        Tensor in = tensors_[pick(tensors_.size())];
        for (int64_t& stride : in.strides) stride = pick(10) == 0 ? 0 : stride;
        is_valid = is_valid && (in == out || in.dtype != out.dtype || in.first >= end(out) || out.first >= end(in));
        map.operands[i] = {pools_.at(in.dtype, in.first), in.dtype, {in.strides[0], in.strides[1], in.strides[2]}};
      }
      if (is_valid) return map;
    }
  }

 private:
  using Sizes = std::array<int64_t, 3>;
  static constexpr std::array<Sizes, 6> kShapes = {
      {{3, 12, 20}, {2, 16, 16}, {5, 7, 17}, {1, 1, 519}, {1, 1, 1}, {2, 3, 4}}};

  struct Tensor {
    DType dtype;
    int64_t first;
    Sizes strides;
    bool operator==(const Tensor&) const = default;
  };

  int64_t pick(size_t count) { return static_cast<int64_t>(random_() % count); }

  int64_t end(const Tensor& tensor) const {
    int64_t last = tensor.first;
    for (int d = 0; d < 3; ++d) last += (shape_[d] - 1) * tensor.strides[d];
    return last + 1;
  }

  Tensor new_tensor() {
    const auto [outer, rows, columns] = shape_;
    const int64_t row = columns + (pick(4) == 0 ? 2 * (1 + pick(2)) : 0);
    return {kTypes[pick(2) == 0 ? 0 : pick(kTypes.size())], pick(12) * 512 + (pick(5) == 0 ? pick(4) : 0),
            pick(6) == 0 ? Sizes{1, outer, outer * rows} : Sizes{rows * row, row, 1}};
  }

  // Mostly those that keep values finite.
  ElementwiseOp next_formula() {
    constexpr std::array kCommon = {ElementwiseOp::kAdd, ElementwiseOp::kSub, ElementwiseOp::kMul,
                                    ElementwiseOp::kWhere};
    return pick(2) == 0 ? kCommon[pick(kCommon.size())] : static_cast<ElementwiseOp>(pick(kElementwiseOpCount));
  }

  const Pools& pools_;
  std::mt19937 random_;
  Sizes shape_{};
  std::vector<Tensor> tensors_;
};

TEST_CASE("kernel: wide elementwise steps give the bits of narrow ones") {
  check_same_bits(150, [](const Pools& pools, int seed) {
    RandomMaps maps(pools, seed);
    for (int step = 0; step < 2 + seed % 23; ++step) pools.device.launch(maps.next(), step);
  });
}

TEST_CASE("kernel: wide reductions give the bits of narrow ones") {
  static const std::vector<Lines> shapes = {{1, 8000, 1}, {5, 132, 1}, {3, 1001, 1}, {2, 7, 8},
                                            {3, 200, 12}, {2, 70, 6},  {1, 1300, 3}, {2, 0, 4}};
  check_same_bits(static_cast<int>(shapes.size()) * 3, [](const Pools& pools, int round) {
    const Lines& lines = shapes[round / 3];
    int64_t out = 8010;
    for (const DType type : {DType::kF32, DType::kBF16, DType::kF16}) {
      for (const int64_t first : {0, 2}) {
        const auto op = std::array{ReduceOp::kSum, ReduceOp::kMax, ReduceOp::kMin}[round % 3];
        const DType out_type = lines.outer == 2 ? type : DType::kF32;
        pools.device.launch(ReduceKernel{op, lines, pools.at(type, first), type, pools.at(out_type, out), out_type}, 0);
        out += std::min<int64_t>(lines.outer * lines.inner, 24);
      }
    }
  });
}

// An iteration of a loop, in which a number, a window, its alignment and a product's operand change now and then.
void launch_iteration(const Pools& pools, FusedKernel chain, int64_t i) {
  constexpr DType kF32 = DType::kF32;
  const auto at = [&](int64_t element) { return pools.at(kF32, element); };
  const auto map = [&](ElementwiseOp formula, int64_t in, ElementwiseOperand other, int64_t out) {
    return ElementwiseKernel{formula, kF32, 1, {256}, {{at(in), kF32, {1}}, other}, at(out), kF32, {1}};
  };
  chain.inputs[0] = at(512 + i % 3 * 2);
  chain.numbers[0].real = static_cast<double>(i % 4);
  const std::array<Kernel, 7> kernels = {
      MatmulKernel{kF32, 1, 16, 16, 16, {at(0), false, 16}, {at(i % 7 == 6 ? 2048 : 256), true, 16}, at(512)},
      map(ElementwiseOp::kTanh, 512, {}, 512),
      map(ElementwiseOp::kMul, 512, {.real = i % 5 == 4 ? -0.0 : 0.25 * static_cast<double>(i % 5)}, 768),
      map(ElementwiseOp::kAdd, 2048 + i / 2 * 3, {at(768), kF32, {1}}, 0),
      ReduceKernel{ReduceOp::kSum, {1, 256, 1}, at(0), kF32, at(4096 + i), kF32},
      map(ElementwiseOp::kSin, 768, {}, 5120 + i % 10 * 256),
      chain};
  for (size_t k = 0; k < kernels.size(); ++k) {
    pools.device.launch(kernels[k], static_cast<int>(k));
    pools.device.stamp(static_cast<int>(k));
  }
  pools.device.flush();
}

TEST_CASE("device: a replayed loop gives the bits of a plain one, and each step gets its time") {
  check_same_bits(1, [](const Pools& pools, int /*round*/) {
    const FusedKernel chain = fused_chain(256, nullptr, pools.at(DType::kF32, 256), ElementwiseOp::kSin);
    pools.device.prepare(chain, 1'000'000);
    for (int64_t i = 0; i < 100; ++i) launch_iteration(pools, chain, i);
    pools.device.synchronize(in_a_minute());
    for (int k = 1; k < 7; ++k) CHECK(pools.device.stamped_seconds(k) > pools.device.stamped_seconds(k - 1));
  });
}

TEST_CASE("device: a replayed loop reports the bad index of its first bad iteration") {
  on_each_machine({1}, [] {
    const auto backend = open_cuda_backend(line_of(1));
    backend->prepare({}, 0, in_a_minute());
    Device& device = backend->device(0);
    auto* memory = reinterpret_cast<int64_t*>(device.allocate(16 * sizeof(int64_t)));
    int64_t* index = memory + 8;
    const auto add_to_index = [&](ElementwiseOperand first, int64_t second) {
      return ElementwiseKernel{ElementwiseOp::kAdd,          DType::kI64, 0,          {},
                               {first, {.integer = second}}, index,       DType::kI64};
    };
    device.launch(add_to_index({}, 0), 0);
    device.flush();
    for (int i = 0; i < 9; ++i) {
      device.launch(IotaKernel{5, memory}, 1);
      device.launch(TakeKernel{{DType::kI64, {1, 5, 1}, 1, index, false, 0, 5, memory, memory + 9}}, 2);
      device.launch(add_to_index({index, DType::kI64}, 1), 3);
      device.flush();
    }
    const FaultAt fault = device.synchronize(in_a_minute()).value_or(FaultAt{});
    CHECK(fault.instruction == 2);
    CHECK(fault.fault.index == 5);
  });
}

}  // namespace
}  // namespace spmdrun
