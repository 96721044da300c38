// Right programs that rounding makes look wrong, wrong ones that it would hide, and lost precision.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("rounding: right programs verify") {
  check_verified({
      {"a result of zero in bf16", "bf16", R"(
  - y: all_reduce(sum(x - all_reduce(mean(x, dim=0)), dim=0)))"},
      {"the largest difference between two ways to a sum", "f32", R"(
  - y: max(abs(all_reduce(sum(x / 3, dim=0)) - sum(all_gather(x / 3), dim=0))))"},
      {"a loss that has converged", "f32", R"(
  - v: 0 * w
  - repeat: 400
    steps:
      - v: v - 3 * all_reduce(grad(mean((narrow(x, 1, 0, 4) @ narrow(v - w, 0, 0, 4)) ** 2), v))
  - y: all_reduce(mean((narrow(x, 1, 0, 4) @ narrow(v - w, 0, 0, 4)) ** 2)))"},
      {"a large mask", "f32", R"(
  - per_rank:
      - y: where(arange(48) < 2, all_reduce(p), -1e30))"},
      {"a result of zero", "f32", R"(
  - y: all_reduce(sum(x - all_reduce(mean(x, dim=0)), dim=0)))"},
      {"a result of zero in f64", "f64", R"(
  - y: all_reduce(sum(x - all_reduce(mean(x, dim=0)), dim=0)))"},
      {"cancellation that only the ranks have", "f64", R"(
  - per_rank:
      - y: assume(x / 3 + 1e6 * rank() - 1e6 * rank(), sharded(0)))"},
      {"updates that stall", "bf16", R"(
  - repeat: 60
    steps:
      - w: w - 0.002 * all_reduce(grad(mean((x @ w - 1) ** 2), w))
  - y: w)"},
      {"the difference between two ways to one product", "f32", R"(
  - y: max(abs(all_gather(x @ w) - all_gather(x) @ w)))"},
  });
}

TEST_CASE("rounding: too little evidence is inconclusive") {
  check_inconclusive({
      {"nothing left but rounding",
       "f32",
       R"(
  - y: x + 1e9 - 1e9)",
       {"lost-precision"}},
      {"updates that are all lost",
       "bf16",
       R"(
  - v: ones([24, 16])
  - repeat: 400
    steps:
      - v: v - 0.001 * all_reduce(mean(abs(x)))
  - y: v)",
       {"lost-precision"}},
      {"one small update that is lost",
       "f32",
       R"(
  - y: w - 1e-9 * all_reduce(mean(abs(x))) - w)",
       {"lost-precision"}},
      {"a variance by the difference of squares",
       "f32",
       R"(
  - y: all_reduce(mean((x + 1e4) ** 2)) - all_reduce(mean(x + 1e4)) ** 2)",
       {"lost-precision"}},
      {"a codec that leaves nothing",
       "f32",
       R"(
  - y: all_reduce(1e-10 * p, codec=fp16))",
       {"lost-precision"}},
      {"lost precision beside a mask",
       "f32",
       R"(
  - y: where(arange(24) < 2, x + 1e9 - 1e9, -1e30))",
       {"lost-precision"}},
      {"a fault that huge terms swallow",
       "f64",
       R"(
  - per_rank:
      - y: all_reduce(p * (1 + 0.1 * rank())) + 1e14 - 1e14)",
       {"ill-conditioned"}},
  });
}

TEST_CASE("rounding: wrong programs are mismatches") {
  check_mismatch({
      {"a few elements among masks",
       "f32",
       R"(
  - per_rank:
      - y: where(arange(48) < 2, all_reduce(p) * (1 + 1e-7 * (size() - 1)), -1e30))",
       {"differs-from-one-device"}},
      {"a sum for an average, beside a row that is wholly masked",
       "f32",
       R"(
  - per_rank:
      - s: where(arange(24) < 0, x, -9e15)
      - y: all_reduce(mean(x * exp(s - logsumexp(s, dim=1, keepdim=true)), dim=0)))",
       {"differs-from-one-device"}},
      {"a fault far below bf16's last bit",
       "bf16",
       R"(
  - per_rank:
      - y: assume(x * (1 + 1e-5 * rank()), sharded(0)))",
       {"differs-from-one-device"}},
      {"a tiny fault in f64",
       "f64",
       R"(
  - per_rank:
      - y: w + 1e-10 * rank())",
       {"differs-from-one-device"}},
      {"one small element among huge ones",
       "f32",
       R"(
  - per_rank:
      - y: where(arange(16) == 3, 1e-3 * (1 + rank()), 1e6 * w))",
       {"differs-from-one-device"}},
      {"a shape",
       "f32",
       R"(
  - per_rank:
      - y: x * 1)",
       {"differs-from-one-device"}},
  });
}

TEST_CASE("the tolerance is not raised to cover an error") {
  // The run adds equal terms one by one, and they all round the same way.
  const Report report = run_text(R"(mesh: 2
inputs:
  x: {shape: [400000], init: ones, placement: replicated}
  ids: {shape: [400000], init: zeros, dtype: i64, placement: replicated}
steps:
  - y: index_add(zeros([1]), 0, ids, x * 0.1)
outputs: [y]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
  CHECK(report.outputs.at(0).passed_by == Criterion::kAudit);
  CHECK(report.outputs.at(0).rel_error > 10 * report.outputs.at(0).tolerance);
}

TEST_CASE("the tolerance follows the type") {
  struct Expected {
    const char* dtype;
    double least;
    double most;
  };
  for (const Expected& expected :
       {Expected{"f64", 1e-16, 1e-11}, {"f32", 1e-7, 1e-5}, {"f16", 5e-4, 2e-2}, {"bf16", 4e-3, 0.15}}) {
    const Report report = run_case({"", expected.dtype, "\n  - y: all_reduce(sum(tanh(x @ w), dim=0))"});
    INFO(text_of(report));
    CHECK(report.outputs.at(0).tolerance > expected.least);
    CHECK(report.outputs.at(0).tolerance < expected.most);
  }
}

}  // namespace
}  // namespace spmdrun::testing
