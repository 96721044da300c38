// Sharing a kernel among threads must change no bit.
#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "interpreter/backends/cpu/cpu_device.h"
#include "ops/ir/element.h"
#include "tests/ops/cpu/references.h"

namespace spmdrun {
namespace {

constexpr DType kF32 = DType::kF32;

class Devices {
 public:
  CpuDevice& with(bool many_threads) { return many_threads ? many_ : one_; }

  // `make` is given the output, which has room for `bytes`.
  void check_same(size_t bytes, const std::function<Kernel(void* out)>& make) {
    std::vector<std::byte> alone(bytes);
    std::vector<std::byte> shared(bytes);
    one_.launch(make(alone.data()), 0);
    many_.launch(make(shared.data()), 0);
    CHECK(alone != std::vector<std::byte>(bytes));
    CHECK(alone == shared);
  }

 private:
  Host host_;
  CpuDevice one_{host_, 1};
  CpuDevice many_{host_, 3};
};

TEST_CASE("threads change no bit of a fused kernel") {
  Devices devices;
  for (unsigned seed = 0; seed < 30; ++seed) {
    RandomKernel<FusedKernel> alone = random_fused(seed, 150'000);
    RandomKernel<FusedKernel> shared = alone;
    devices.with(false).launch(alone.bound(), 0);
    devices.with(true).launch(shared.bound(), 0);
    INFO("seed ", seed);
    CHECK(first_different_bits(shared.outputs, alone.outputs) == "");
  }
}

TEST_CASE("threads change no bit of attention, or of its gradients") {
  Devices devices;
  for (unsigned seed = 0; seed < 24; ++seed) {
    const bool is_backward = seed % 3 != 0;
    RandomKernel<AttentionKernel> alone = random_attention(seed, 600, is_backward);
    RandomKernel<AttentionKernel> shared = alone;
    for (auto* attention : {&alone, &shared}) {
      const AttentionKernel kernel = attention->bound();
      devices.with(attention == &shared).launch(is_backward ? Kernel(AttentionGradKernel{kernel}) : Kernel(kernel), 0);
    }
    INFO("seed ", seed);
    CHECK(first_different_bits(shared.outputs, alone.outputs) == "");
  }
}

TEST_CASE("a head's gradients are right when they are summed in parts") {
  Devices devices;
  int tried = 0;
  for (unsigned seed = 0; tried < 3; ++seed) {
    RandomKernel<AttentionKernel> attention = random_attention(seed, 400, true);
    const AttentionProblem& problem = *attention.kernel.problem;
    if (problem.group() * problem.queries < 512) continue;
    ++tried;
    devices.with(true).launch(AttentionGradKernel{attention.bound()}, 0);
    INFO("seed ", seed);
    CHECK(first_wrong_element(attention) == "");
  }
}

TEST_CASE("threads change no bit of a plain kernel") {
  constexpr int64_t kRows = 210;
  constexpr int64_t kColumns = 330;
  constexpr int64_t kCount = kRows * kColumns;
  std::vector<float> x(kCount);
  std::vector<int64_t> indices(kCount);
  for (int64_t i = 0; i < kCount; ++i) {
    x[i] = std::sin(static_cast<float>(i));
    indices[i] = i * 7919 % 50;
  }
  Devices devices;
  const auto check = [&](const std::function<Kernel(void*)>& make) { devices.check_same(kCount * 8, make); };
  for (const Lines lines :
       {Lines{kRows, kColumns, 1}, {1, kCount, 1}, {1, kRows, kColumns}, {2, kRows / 2, kColumns}}) {
    check([&](void* out) { return ReduceKernel{ReduceOp::kSum, lines, x.data(), kF32, out, kF32}; });
    check([&](void* out) { return ScanKernel{kF32, lines, true, x.data(), out}; });
    check([&](void* out) { return TopKKernel{kF32, lines, 3, x.data(), static_cast<int64_t*>(out)}; });
    for (const bool per_element : {false, true}) {
      const IndexKernel index = {kF32, lines, lines.length, indices.data(), per_element, 0, 50, x.data()};
      const auto into = [&](void* out) {
        IndexKernel own = index;
        own.out = out;
        return own;
      };
      check([&](void* out) { return TakeKernel{into(out)}; });
      check([&](void* out) { return ScatterAddKernel{into(out)}; });
    }
  }
  for (const ElementwiseOp formula : {ElementwiseOp::kCopy, ElementwiseOp::kExp}) {
    for (const ElementwiseOperand& in : {ElementwiseOperand{x.data(), kF32, {1, kRows}}, {x.data(), kF32, {7, 1}}}) {
      check([&](void* out) {
        return ElementwiseKernel{formula, kF32, 2, {kRows, kColumns}, {in}, out, kF32, {kColumns, 1}};
      });
    }
  }
  check([&](void* out) {
    return MatmulKernel{kF32, 30, 40, 50, 60, {x.data(), false, 60, 9}, {x.data(), true, 60, 7}, out};
  });
}

TEST_CASE("a division by zero is found in any thread's share") {
  std::vector<int64_t> divisors(100'000, 1);
  divisors[87'654] = 0;
  const ElementwiseOperand all{divisors.data(), DType::kI64, {1}};
  std::vector<int64_t> out(divisors.size());
  Devices devices;
  CpuDevice& device = devices.with(true);
  device.launch(
      ElementwiseKernel{
          ElementwiseOp::kMod, DType::kI64, 1, {std::ssize(out)}, {all, all}, out.data(), DType::kI64, {1}},
      5);
  const std::optional<FaultAt> fault = device.synchronize(Deadline::max());
  REQUIRE(fault.has_value());
  CHECK(fault->fault.kind == KernelFault::kDivisionByZero);
  CHECK(fault->instruction == 5);
}

TEST_CASE("a product's shares make up the whole") {
  Devices devices;
  for (const DType dtype : {kF32, DType::kBF16, DType::kI32}) {
    std::vector<std::byte> factors(1 << 20);
    for (int64_t i = 0; i < 1 << 18; ++i) store_element(dtype, factors.data(), i, i * 7919 % 5 + 1);
    for (int op = 0; op < 8; op += dtype == DType::kI32 ? 7 : 1) {
      const int64_t m = (op & 4) != 0 ? 331 : 67;
      const int64_t n = 398 - m;
      const MatrixOperand a{factors.data(), (op & 1) != 0, 353, 7};
      const MatrixOperand b{factors.data() + 8, (op & 2) != 0, 351, 100};
      INFO(name_of(dtype), " ", op);
      devices.check_same(m * n * 4, [&](void* out) { return MatmulKernel{dtype, 1, m, n, 300, a, b, out}; });
    }
  }
}

}  // namespace
}  // namespace spmdrun
