// Fusing kernels and sharing them among threads must change no bit.
#include <doctest/doctest.h>

#include <random>
#include <vector>

#include "interpreter/backends/cpu/cpu_device.h"
#include "ops/cpu/kernels.h"
#include "ops/ir/element.h"
#include "tests/interpreter/runtime/fusing_launcher.h"

namespace spmdrun {
namespace {

constexpr int64_t kBatch = 12;
constexpr int64_t kSide = 64;
constexpr int64_t kRows = kBatch * kSide;
constexpr int64_t kTensor = kRows * kSide;
constexpr int64_t kPlaces = 4;

std::vector<float> small_integers(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7919 % 5 - 2);
  return values;
}

// Kernels whose tensors lie over one another's in every way, as in an arena that reuses its memory.
class Kernels {
 public:
  Kernels(std::vector<float>& memory, unsigned seed) : memory_(memory.data()), random_(seed) {}

  Kernel next() {
    const int64_t place = pick(kPlaces);
    float* out = within(place);
    float* a = within((place + 1 + pick(kPlaces - 1)) % kPlaces);
    float* b = within((place + 1 + pick(kPlaces - 1)) % kPlaces);
    const DType f32 = DType::kF32;
    switch (pick(6)) {
      case 0:
        return ReduceKernel{ReduceOp::kMax, {kRows, kSide, 1}, a, f32, out, f32};
      case 1:
        return MatmulKernel{f32, kBatch, kSide, kSide, 2, {a, false, 2, 2 * kSide}, {b, true, 2, pick(2) * kSide}, out};
      case 2:
        return ElementwiseKernel{
            ElementwiseOp::kSin, f32, 1, {kTensor}, {{pick(2) == 0 ? a : out, f32, {1}}}, out, f32, {1}};
      default: {
        // A whole tensor, a row for all, or a column.
        const int64_t kind = pick(3);
        const ElementwiseOperand other{b, f32, {kind == 0 ? kSide : kind - 1, kind == 2 ? 0 : 1}};
        return ElementwiseKernel{ElementwiseOp::kSub,           f32, 2,   {kRows, kSide},
                                 {{a, f32, {kSide, 1}}, other}, out, f32, {kSide, 1}};
      }
    }
  }

 private:
  int64_t pick(int64_t choices) { return static_cast<int64_t>(random_() % choices); }
  float* within(int64_t place) { return memory_ + 2 * kTensor * place + (pick(3) == 0 ? pick(kTensor) : 0); }

  float* memory_;
  std::mt19937 random_;
};

TEST_CASE("the kernels of tile groups give the bits that they give one by one") {
  Host host;
  for (const int threads : {1, 3}) {
    CpuDevice device(host, threads);
    for (unsigned seed = 0; seed < 40; ++seed) {
      std::vector<float> alone = small_integers(2 * kTensor * kPlaces);
      std::vector<float> together = alone;
      Kernels first(alone, seed);
      Kernels second(together, seed);
      FusingLauncher launcher(device);
      for (int i = 0; i < 8; ++i) {
        cpu::run_kernel(first.next());
        launcher.launch(second.next(), i);
      }
      device.flush();
      INFO(threads, " threads, seed ", seed);
      CHECK(alone == together);
    }
  }
}

TEST_CASE("a softmax is one tile group, and each of its steps gets a time") {
  std::vector<float> x = small_integers(kTensor);
  std::vector<float> row(kRows);
  const DType f32 = DType::kF32;
  const auto with_rows = [&](ElementwiseOp formula) {
    const ElementwiseOperand whole{x.data(), f32, {kSide, 1}};
    return ElementwiseKernel{formula,  f32, 2,         {kRows, kSide}, {whole, {row.data(), f32, {1, 0}}},
                             x.data(), f32, {kSide, 1}};
  };
  const std::vector<Kernel> softmax = {
      ReduceKernel{ReduceOp::kMax, {kRows, kSide, 1}, x.data(), f32, row.data(), f32}, with_rows(ElementwiseOp::kSub),
      ElementwiseKernel{ElementwiseOp::kExp, f32, 1, {kTensor}, {{x.data(), f32, {1}}}, x.data(), f32, {1}},
      ReduceKernel{ReduceOp::kSum, {kRows, kSide, 1}, x.data(), f32, row.data(), f32}, with_rows(ElementwiseOp::kDiv)};
  Host host;
  CpuDevice device(host, 2);
  FusingLauncher launcher(device);
  device.stamp(0);
  for (int i = 0; i < 5; ++i) {
    CHECK(launcher.launch(softmax[i], i).tile == (i == 0 ? Fusion::kStarts : Fusion::kJoins));
    device.stamp(i + 1);
  }
  CHECK(x == small_integers(kTensor));
  device.synchronize(Deadline::max());
  for (int i = 0; i < 5; ++i) CHECK(device.stamped_seconds(i + 1) > device.stamped_seconds(i));
  double total = 0;
  for (const float weight : x) total += weight;
  CHECK(total == doctest::Approx(kRows));
}

TEST_CASE("a product's shares make up the whole") {
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kI32}) {
    std::vector<std::byte> factors(1 << 16);
    const std::vector<float> values = small_integers(1 << 14);
    for (size_t i = 0; i < values.size(); ++i) store_element(dtype, factors.data(), static_cast<int64_t>(i), values[i]);
    for (int op = 0; op < 8; ++op) {
      const bool is_tall = (op & 4) != 0;
      const MatrixOperand a{factors.data(), (op & 1) != 0, 53, 7};
      const MatrixOperand b{factors.data() + 8, (op & 2) != 0, 51, 100};
      std::vector<std::byte> whole(size_t{2} * 49 * 19 * 4, std::byte{1});
      std::vector<std::byte> shared = whole;
      MatmulKernel product{dtype, 2, is_tall ? 49 : 19, is_tall ? 19 : 49, 9, a, b, whole.data()};
      cpu::run(product);
      product.out = shared.data();
      for (int share = 0; share < 5; ++share) cpu::run_share(product, share, 5);
      INFO(name_of(dtype), op);
      for (int64_t i = 0; i < product.batch * product.m * product.n; ++i) {
        REQUIRE(load_element<double>(dtype, whole.data(), i) == load_element<double>(dtype, shared.data(), i));
      }
    }
  }
}

}  // namespace
}  // namespace spmdrun
