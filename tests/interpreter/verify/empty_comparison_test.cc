// Zeros are equal however they are reduced, so comparing them is no evidence.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("comparisons of zeros: right programs verify") {
  check_verified({
      {"a gradient that is zero only in the first iteration", "f32", R"(
  - b: zeros([16, 16])
  - per_rank:
      - repeat: 4
        steps:
          - dw, db: all_reduce(grad(mean((x @ w @ b - 1) ** 2), w, b), op=avg)
          - w, b: w - 0.1 * dw, b - 0.1 * db
  - y: w)"},
      {"zeros that the placement rules vouch for", "f32", R"(
  - y: 0 * x)"},
  });
}

TEST_CASE("comparisons of zeros: too little evidence is inconclusive") {
  check_inconclusive({
      {"an output of zeros",
       "f32",
       R"(
  - per_rank:
      - y: 0 * sum(x))",
       {"empty-comparison"}},
      {"an output without elements",
       "f32",
       R"(
  - per_rank:
      - y: sum(narrow(x, 1, 0, 0), dim=0))",
       {"empty-comparison"}},
      {"a gradient of zeros that updates a weight",
       "f32",
       R"(
  - b: zeros([16, 16]) * sum(w)
  - per_rank:
      - y: w - grad(mean(tanh(x @ w @ b)), w))",
       {"empty-comparison"}},
  });
}

}  // namespace
}  // namespace spmdrun::testing
