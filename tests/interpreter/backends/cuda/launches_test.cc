// Shapes too large for a test to run: their launches must still use the whole GPU, and keep within the scratch buffer.
#include "ops/cuda/launches.h"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <memory>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

const std::vector<Lines> kHuge = {{1, int64_t{1} << 33, 1}, {3, 100'000'007, 5},  {8192, 50257, 1},
                                  {1, 4096, 700'001},       {5'000'000, 1000, 1}, {1, (1 << 20) + 1, 1}};

// Addresses with no memory behind them. The tensors start where the scratch ends.
std::byte* scratch_start() {
  static void* const start =
      mmap(nullptr, kScratchBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return static_cast<std::byte*>(start);
}
int64_t* past_scratch() { return reinterpret_cast<int64_t*>(scratch_start() + kScratchBytes); }

std::vector<Call> plan(const Kernel& kernel) { return plan_calls(kernel, {scratch_start(), kScratchBytes}); }

template <class OneBody>
const OneBody* body_of(const Call& call) {
  const auto* launch = std::get_if<Launch>(&call);
  return launch == nullptr ? nullptr : std::get_if<OneBody>(&launch->body);
}

TEST_CASE("partial sums fit in half the scratch, and a long line is shared among threads") {
  for (const Lines& lines : kHuge) {
    CAPTURE(lines.length);
    for (const Kernel& kernel : {Kernel(ReduceKernel{.lines = lines}), Kernel(ScanKernel{.lines = lines})}) {
      const std::vector<Call> calls = plan(kernel);
      CHECK(std::get<Launch>(calls.front()).threads >= 16384);
      for (size_t i = 0; i + 1 < calls.size(); ++i) {
        const auto& launch = std::get<Launch>(calls[i]);
        const bool has_blocks =
            body_of<RowReduceBody>(calls[i]) != nullptr || body_of<BlockScanBody>(calls[i]) != nullptr;
        const int64_t results = has_blocks ? launch.grid().blocks : launch.threads * kQuad;
        CHECK(results * sizeof(int64_t) <= kScratchBytes / 2);
      }
    }
  }
}

TEST_CASE("a large topk has threads for the whole GPU, sorts each entry once, and keeps its runs in the scratch") {
  for (const Lines& lines : {Lines{1, 100'000'007, 1}, Lines{3, 10'000'019, 5}, Lines{8192, 50257, 1}}) {
    for (const int64_t k : {int64_t{1}, int64_t{50}, lines.length / 100, lines.length}) {
      INFO(k, " of ", lines.length);
      const std::vector<Call> calls = plan(TopKKernel{.lines = lines, .k = k, .out = past_scratch()});
      CHECK(std::get<Launch>(calls.front()).threads >= 100'000);
      int64_t sorted = 0;
      bool runs_fit = true;
      for (const Call& call : calls) {
        if (const auto* tiles = body_of<SortTilesBody>(call))
          sorted += tiles->segment.line_count * tiles->segment.length;
        const auto* merge = body_of<MergeBody>(call);
        if (merge == nullptr) continue;
        const Listing& from = merge->from.listing;
        const int64_t* end = from.indices + merge->segment.line_count * from.length;
        runs_fit =
            runs_fit && end <= (from.indices < merge->to.listing.indices ? merge->to.listing.indices : past_scratch());
      }
      CHECK(sorted == lines.outer * lines.length * lines.inner);
      CHECK(runs_fit);
    }
  }
}

TEST_CASE("a contiguous tensor is mapped as one dimension, and a transpose in tiles") {
  ElementwiseKernel map{.ndim = 4,
                        .shape = {2, 1, 33, 65},
                        .operands = {{past_scratch(), DType::kF32, {33 * 65, 0, 65, 1}}},
                        .out_strides = {33 * 65, 7, 65, 1}};
  CHECK(std::get<ElementwiseBody<float>>(launch_of(map).body).map.ndim == 1);
  map.operands[0].strides[2] = 1;
  map.operands[0].strides[3] = 33;
  CHECK(std::holds_alternative<TransposeBody>(launch_of(map).body));
  CHECK(launch_of(map).grid().blocks == 2 * 2 * 3);
}

// 8 heads of k and v with 4 of q each, as [sequence, heads, depth].
AttentionGradKernel attention_of(int64_t length, int64_t depth, const AttentionOptions& options) {
  const AttentionProblem::Tensor queries{{4 * depth, depth}, 32 * depth};
  const AttentionProblem::Tensor keys{{depth, 0}, 8 * depth};
  const AttentionProblem problem{.options = options,
                                 .dtype = DType::kBF16,
                                 .batch = {8, 4},
                                 .group_dims = 1,
                                 .queries = length,
                                 .keys = length,
                                 .depth = depth,
                                 .value_depth = depth,
                                 .inputs = {queries, keys, keys, {}, queries},
                                 .outputs = {queries, keys, keys}};
  AttentionGradKernel kernel{{{}, std::make_shared<const AttentionProblem>(problem)}};
  kernel.inputs.fill(past_scratch());
  kernel.outputs.fill(past_scratch());
  return kernel;
}

// As a fraction of all the scores.
double scores_computed(int64_t length, const AttentionOptions& options) {
  double scores = 0;
  bool results_fit = true;
  for (const Call& call : plan(attention_of(length, 128, options))) {
    if (const auto* softmax = body_of<SoftmaxBody<float>>(call))
      scores += 1.0 * softmax->tile.rows * softmax->tile.keys;
    const auto* product = std::get_if<Product>(&call);
    if (product == nullptr || product->out_dtype != DType::kF32) continue;
    const MatmulKernel& matmul = product->matmul;
    const int64_t extent = (matmul.batch - 1) * product->out_batch_stride + matmul.m * product->out_leading;
    results_fit = results_fit && static_cast<void*>(static_cast<float*>(matmul.out) + extent) <= past_scratch();
  }
  CHECK(results_fit);
  return scores / (32.0 * length * length);
}

TEST_CASE("attention skips what causality hides, unless hidden keys have weight") {
  CHECK(scores_computed(8192, {}) == 1);
  CHECK(scores_computed(8192, {.is_causal = true}) <= 0.57);
  CHECK(scores_computed(8192, {.is_causal = true, .masked_score = -1e4}) == 1);
}

TEST_CASE("an attention of which not one row fits in the scratch is a failure") {
  CHECK_THROWS_AS(plan(attention_of(2, int64_t{1} << 25, {})), Failure);
}

}  // namespace
}  // namespace spmdrun::cuda
