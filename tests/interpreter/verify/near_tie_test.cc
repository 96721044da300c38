// Comparisons and sorts that rounding decides.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("near-ties: right programs verify") {
  check_verified({
      {"activations that rounding switches off", "f32", R"(
  - y: all_reduce(grad(sum(relu(x @ w + 30000 - 30000)), w)))"},
      {"a value that is computed twice and compared with itself", "f32", R"(
  - y: (x @ w == max(x @ w, dim=1, keepdim=true)) * 1.5)"},
  });
}

TEST_CASE("near-ties: too little evidence is inconclusive") {
  check_inconclusive({
      {"signs of what is zero but for rounding",
       "f64",
       R"(
  - y: sign(all_reduce(p / 3) * 3 - all_reduce(p)))",
       {"ill-conditioned"}},
      {"a sign that rounding decides",
       "f64",
       R"(
  - y: all_reduce(sum(x / 3, dim=0)) == sum(all_gather(x / 3), dim=0))",
       {"ill-conditioned"}},
  });
}

TEST_CASE("near-ties: wrong programs are mismatches") {
  check_mismatch({
      {"a fault among near-ties",
       "f32",
       R"(
  - per_rank:
      - y: all_reduce(sum(relu(x @ w + 30000 - 30000), dim=0) * (1 + 1e-4 * rank())))",
       {"differs-from-one-device"}},
      {"exact ties are no excuse",
       "f32",
       R"(
  - per_rank:
      - y: arange(4) * 0.5 >= 1 + 0.5 * rank())",
       {"differs-from-one-device"}},
      {"a value that is computed twice is no near-tie",
       "f32",
       R"(
  - per_rank:
      - best: x @ w == max(x @ w, dim=1, keepdim=true)
      - y: all_reduce(sum(best * (x @ w), dim=0), op=avg))",
       {"differs-from-one-device"}},
  });
}

TEST_CASE("no order of several values that differ only by rounding is a mismatch") {
  const Report report = run_text(R"(mesh: 5
inputs:
  x: {shape: [100, 5], placement: sharded(1)}
steps:
  - per_rank:
      - term: sum(sin(x), dim=1, keepdim=true)
      - total: term
      - repeat: size() - 1
        steps:
          - term: shift(term)
          - total: total + term
      - totals: assume(total + 0 * x, sharded(1))
  - values, order: topk(all_gather(totals), 5)
outputs: [order]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "inconclusive");
}

TEST_CASE("a value that ties with zeros on one device, and is a residue on the ranks, is no mismatch") {
  const Report report = run_text(R"(mesh: 32
inputs:
  x: {shape: [32, 64], placement: sharded(0)}
steps:
  - per_rank:
      - term: sum(sin(x), dim=0, keepdim=true)
      - total: term
      - repeat: size() - 1
        steps:
          - term: shift(term)
          - total: total + term
      - totals: all_gather(total + 0 * x)
  - gaps: unsqueeze(totals - max(totals, dim=0, keepdim=true), 2)
  - values, order: topk(pad(gaps, 2, 0, 7), 8)
outputs: [order]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "inconclusive");
}

}  // namespace
}  // namespace spmdrun::testing
