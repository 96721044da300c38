// Shapes too large for a test to run: their launches must still keep within the scratch buffer.
#include "ops/cuda/launches.h"

#include <doctest/doctest.h>

#include <vector>

#include "ops/cuda/chains.h"

namespace spmdrun::cuda {
namespace {

const std::vector<Lines> kHuge = {{1, int64_t{1} << 33, 1}, {3, 100'000'007, 5},  {8192, 50257, 1},
                                  {1, 4096, 700'001},       {5'000'000, 1000, 1}, {1, (1 << 20) + 1, 1}};

std::vector<Launch> plan(const Kernel& kernel) {
  static std::vector<std::byte> scratch(kScratchBytes);
  return plan_launches(kernel, scratch.data(), {});
}

TEST_CASE("partial sums fit in half the scratch, and a long line is shared among threads") {
  for (const Lines& lines : kHuge) {
    CAPTURE(lines.length);
    for (const Kernel& kernel : {Kernel(ReduceKernel{.lines = lines}), Kernel(ScanKernel{.lines = lines})}) {
      const std::vector<Launch> launches = plan(kernel);
      CHECK(launches.front().threads >= 1024);
      for (size_t i = 0; i + 1 < launches.size(); ++i) CHECK(launches[i].threads <= kScratchHalfElements);
    }
  }
}

TEST_CASE("rows that go in turns are each reduced once, into their own place") {
  constexpr int64_t kRows = 300'001;
  std::vector<std::byte> scratch(kScratchBytes);
  std::vector<uint16_t> rows(kRows * 128);
  std::vector<float> sums(kRows);
  for (int64_t row = 0; row < kRows; ++row) rows[row * 128 + row % 128] = to_bf16(static_cast<float>(row % 251));
  const ReduceKernel sum{ReduceOp::kSum, {kRows, 128, 1}, rows.data(), DType::kBF16, sums.data(), DType::kF32};
  const std::vector<Launch> launches = plan_launches(sum, scratch.data(), {});
  REQUIRE(launches.size() == 6);
  for (const Launch& launch : launches) {
    const auto* wide = std::get_if<WideReduceBody>(&launch.body);
    for (int64_t i = 0; i < launch.threads; ++i) wide != nullptr ? (*wide)(i) : std::get<ReduceBody>(launch.body)(i);
  }
  int64_t right = 0;
  for (int64_t row = 0; row < kRows; ++row) right += sums[row] == static_cast<float>(row % 251) ? 1 : 0;
  CHECK(right == kRows);
}

TEST_CASE("a chain finds its elements in the largest tensor that it takes, and leaves a larger one") {
  float element = 0;
  const auto transposing = [&](int64_t rows, int64_t columns) -> Kernel {
    return ElementwiseKernel{
        ElementwiseOp::kCopy, DType::kF32, 2, {rows, columns}, {{&element, DType::kF32, {1, rows}}}, &element,
        DType::kF32,          {columns, 1}};
  };
  for (const int64_t columns : {3, 7, 4096, 50257, 65537, 1'000'000'007}) {
    const int64_t rows = INT32_MAX / columns;
    const Kernel largest = transposing(rows, columns);
    const ChainTensor in = chain_of({&largest, 1}, true).value_or(ChainBody{}).loads[0];
    for (const int64_t i : {columns - 1, columns, (rows - 1) * columns - 1, (rows - 1) * columns, rows * columns - 1}) {
      CHECK(in.offset_of(static_cast<uint32_t>(i)) == i % columns * rows + i / columns);
    }
    const Kernel larger = transposing(rows + 1, columns);
    CHECK_FALSE(chain_of({&larger, 1}, true).has_value());
  }
}

TEST_CASE("the runs of topk fit in half the scratch, cover the line, and end as the result") {
  int64_t result = 0;
  for (const Lines& lines : kHuge) {
    for (const int64_t k : {int64_t{1}, int64_t{50}, lines.length / 100, lines.length}) {
      INFO(k, " of ", lines.length);
      SortedRuns runs;
      for (const Launch& launch : plan(TopKKernel{.lines = lines, .k = k, .out = &result})) {
        const auto* merge = std::get_if<MergeBody>(&launch.body);
        runs = merge != nullptr ? merge->to : std::get<SelectBody>(launch.body).runs;
        CHECK(runs.count * runs.span >= lines.length);
        if (runs.indices != &result) CHECK(lines.outer * runs.count * runs.width * lines.inner <= kScratchHalfElements);
      }
      CHECK(runs.indices == &result);
      CHECK(runs.width == k);
    }
  }
}

TEST_CASE("a contiguous tensor is mapped as one dimension") {
  const ElementwiseKernel map{
      .ndim = 4, .shape = {2, 1, 3, 4}, .operands = {{.strides = {12, 0, 4, 1}}}, .out_strides = {12, 12, 4, 1}};
  const Launch launch = plan(map).at(0);
  CHECK(launch.threads == 24);
  CHECK(std::get<ElementwiseBody<float>>(launch.body).map.ndim == 1);
}

}  // namespace
}  // namespace spmdrun::cuda
