// The emulator must give what CUDA's manuals say. On a card, the same cases check that reading of the manuals.
#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "tests/interpreter/backends/cuda/sample_kernels.h"
#include "tests/interpreter/backends/cuda/sample_launcher.h"

namespace spmdrun {
namespace {

template <class T>
std::vector<T> iota(size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_CASE("ptx: blocks sum by shuffles, shared memory, a barrier and an atomic") {
  on_each_machine({1}, [] {
    SampleLauncher gpu;
    float* sums = gpu.upload(std::vector<float>(4));
    gpu.run(samples::sum_by_blocks, {3, 96}, gpu.upload(iota<float>(288)), sums, sums + 3);
    CHECK(gpu.download(sums, 4) == std::vector<float>{4560, 13776, 22992, 41328});
  });
}

TEST_CASE("ptx: a grid of two dimensions transposes through dynamic shared memory") {
  on_each_machine({1}, [] {
    constexpr int kRows = 14;
    constexpr int kColumns = 21;
    SampleLauncher gpu;
    std::vector<uint16_t> want(kRows * kColumns);
    uint16_t* out = gpu.upload(want);
    gpu.run(samples::transpose, {{3, 2}, {7, 7}, 98}, gpu.upload(iota<uint16_t>(want.size())), out);
    for (int i = 0; i < kRows * kColumns; ++i) want[i] = i % kRows * kColumns + i / kRows;
    CHECK(gpu.download(out, want.size()) == want);
  });
}

TEST_CASE("ptx: shuffles and votes, also after some threads have exited") {
  on_each_machine({1}, [] {
    constexpr uint32_t kActive = 88;
    SampleLauncher gpu;
    auto* results = gpu.upload(std::vector<samples::WarpResults>(kActive));
    gpu.run(samples::warp_operations, {1, 128}, results, kActive);
    const std::vector<uint32_t> ballots = {0x49249249, 0x92492492, 0x00924924};
    uint32_t i = 0;
    for (const samples::WarpResults& own : gpu.download(results, kActive)) {
      CAPTURE(i);
      CHECK(own.up == (i % 8 < 3 ? i : i - 3));
      CHECK(own.down == (i % 8 > 4 ? i : i + 3));
      CHECK(own.butterfly == (i ^ 5));
      CHECK(own.indexed == i / 8 * 8 + 2);
      CHECK(own.in_half_warp == i / 32 * 32 + (i % 32 < 16 ? 1 : 18));
      CHECK(own.ballot == ballots[i / 32]);
      CHECK(own.any == (i / 32 == 1));
      CHECK(own.all == (i / 32 != 1));
      CHECK(own.count == kActive / 4);
      CHECK(own.block_and == 2);
      CHECK(own.block_or == 1);
      CHECK(own.neighbours == (i ^ 1));
      ++i;
    }
  });
}

TEST_CASE("ptx: atomics on global and shared memory") {
  on_each_machine({1}, [] {
    SampleLauncher gpu;
    auto* counters = gpu.upload<samples::Counters>({{.bits_and = UINT32_MAX}});
    gpu.run(samples::atomic_operations, {2, 50}, counters);
    const samples::Counters got = gpu.download(counters, 1)[0];
    CHECK(got.least == -5);
    CHECK(got.greatest == 94);
    CHECK(got.bits_and == 0x100);
    CHECK(got.bits_or == 127);
    CHECK(got.bits_xor == 100);
    CHECK(got.winners == 1);
    CHECK(got.previous_sum + got.exchanged == 4950);
    CHECK(got.in_shared == 200);
    CHECK(got.sum == 50);
  });
}

TEST_CASE("ptx: instructions on awkward operands") {
  on_each_machine({1}, [] {
    constexpr size_t kRoom = 256;
    SampleLauncher gpu;
    auto* list = gpu.upload(std::vector<samples::Evaluation>(kRoom));
    gpu.run(samples::corner_cases, {1, 1}, list);
    std::vector<samples::Evaluation> evaluations = gpu.download(list, kRoom);
    std::erase_if(evaluations, [](const samples::Evaluation& one) { return one.line == 0; });
    CHECK(evaluations.size() > 40);
    for (const samples::Evaluation& one : evaluations)
      CHECK_MESSAGE(one.got == one.want, "sample_kernels.cu:", one.line);
  });
}

}  // namespace
}  // namespace spmdrun
