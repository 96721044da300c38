#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <vector>

#include "ops/ir/element.h"
#include "tests/interpreter/backends/cuda/machines.h"
#include "tests/interpreter/runtime/transport_suite.h"

namespace spmdrun {
namespace {

TEST_CASE("transport: the suite of every back end") {
  on_each_machine({1, 2, 4}, [] { run_transport_suite(open_cuda_backend); });
}

// All-reduces one element, and returns what the last rank gets.
double sum_over(int ranks, DType dtype, const std::function<double(int rank)>& term) {
  const auto backend = open_cuda_backend(line_of(ranks));
  const AxisSet world = 1;
  backend->prepare({&world, 1}, 8, in_a_minute());
  alignas(8) std::array<std::byte, 8> element{};
  std::vector<Exchange> exchanges;
  for (int rank = 0; rank < ranks; ++rank) {
    std::byte* memory = backend->device(rank).allocate(16);
    store_element(dtype, element.data(), 0, term(rank));
    backend->device(rank).upload(memory, element.data(), 8, in_a_minute());
    exchanges.push_back({.axes = world, .dtype = dtype, .send = memory, .receive = memory + 8, .count = 1});
  }
  for (int rank = 0; rank < ranks; ++rank) backend->transport().post(rank, exchanges[rank]);
  REQUIRE(poll_until(in_a_minute(), [&] { return backend->transport().poll(ranks - 1, exchanges.back()); }));
  backend->device(ranks - 1).download(element.data(), exchanges.back().receive, byte_size(dtype), in_a_minute());
  return load_element<double>(dtype, element.data(), 0);
}

TEST_CASE("transport: hundreds of ranks share a GPU, and their sum neither stalls nor drifts") {
  on_each_machine({1, 2}, [] {
    CHECK(sum_over(67, DType::kI32, [](int rank) { return rank; }) == 67 * 33);
    // One after another, bf16 would stop at 256, and f32 would lose every 1.
    CHECK(sum_over(640, DType::kBF16, [](int /*rank*/) { return 1; }) == doctest::Approx(640).epsilon(0.02));
    CHECK(sum_over(640, DType::kF32, [](int rank) { return rank == 0 ? 0x1p24 : 1; }) > 0x1p24 + 620);
  });
}

TEST_CASE("transport: a maximum that is too long for one turn keeps every NaN") {
  on_each_machine({2}, [] {
    constexpr int64_t kCount = (1 << 19) + 3;
    constexpr size_t kBytes = kCount * sizeof(double);
    const auto backend = open_cuda_backend(line_of(2));
    const AxisSet world = 1;
    backend->prepare({&world, 1}, kBytes, in_a_minute());
    std::vector<double> values(kCount);
    std::vector<Exchange> exchanges;
    for (const int rank : {0, 1}) {
      for (int64_t i = 0; i < kCount; ++i) values[i] = i % 5 == rank ? NAN : static_cast<double>(-i - rank);
      std::byte* memory = backend->device(rank).allocate(kBytes);
      backend->device(rank).upload(memory, reinterpret_cast<std::byte*>(values.data()), kBytes, in_a_minute());
      exchanges.push_back({.axes = world,
                           .dtype = DType::kF64,
                           .op = ReduceOp::kMax,
                           .send = memory,
                           .receive = memory,
                           .count = kCount});
    }
    for (const int rank : {0, 1}) backend->transport().post(rank, exchanges[rank]);
    REQUIRE(poll_until(in_a_minute(), [&] { return backend->transport().poll(1, exchanges[1]); }));
    backend->device(1).download(reinterpret_cast<std::byte*>(values.data()), exchanges[1].receive, kBytes,
                                in_a_minute());
    int64_t right = 0;
    for (int64_t i = 0; i < kCount; ++i)
      right += i % 5 < 2 ? std::isnan(values[i]) : values[i] == static_cast<double>(-i);
    CHECK(right == kCount);
  });
}

}  // namespace
}  // namespace spmdrun
