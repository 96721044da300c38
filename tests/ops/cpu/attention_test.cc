#include "ops/cpu/attention.h"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "ops/cpu/kernels.h"
#include "ops/cpu/vector_width.h"
#include "tests/ops/cpu/references.h"

namespace spmdrun {
namespace {

// Past two tiles of keys, and three panels of queries.
constexpr int64_t kSequence = 230;

TEST_CASE("attention and its gradients are those of the plain formula") {
  for (unsigned seed = 0; seed < 240; ++seed) {
    const bool is_backward = seed % 2 == 1;
    RandomKernel<AttentionKernel> attention = random_attention(seed, seed % 3 == 0 ? 40 : kSequence, is_backward);
    cpu::run_kernel(is_backward ? Kernel(AttentionGradKernel{attention.bound()}) : Kernel(attention.bound()));
    INFO("seed ", seed);
    CHECK(first_wrong_element(attention) == "");
  }
}

TEST_CASE("so they are with products of pairs of bf16") {
  // With AVX-512 they are not emulated, and run() takes them only on some of the processors that have them.
  const bool has_pairs = cpu::vector_width() != cpu::Width::kAvx512 || cpu::has_bf16_instructions();
  for (unsigned seed = 1000; seed < 1150; ++seed) {
    const bool is_backward = seed % 2 == 1;
    RandomKernel<AttentionKernel> attention = random_attention(seed, seed % 3 == 0 ? 40 : kSequence, is_backward);
    if (attention.kernel.problem->dtype != DType::kBF16) continue;
    cpu::run_attention(attention.bound(), is_backward, has_pairs, cpu::Threads::alone());
    INFO("seed ", seed);
    CHECK(first_wrong_element(attention) == "");
  }
}

TEST_CASE("attention leaves its thread with subnormal numbers") {
  RandomKernel<AttentionKernel> attention = random_attention(0, 8, false);
  cpu::run(attention.bound());
  const volatile float least = std::numeric_limits<float>::min();
  CHECK(std::fpclassify(least / 4) == FP_SUBNORMAL);
}

}  // namespace
}  // namespace spmdrun
