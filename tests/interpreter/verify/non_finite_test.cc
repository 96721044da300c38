// NaN, infinity and overflow.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("NaN and infinity: right programs verify") {
  check_verified({
      {"a mask that overflows and does no harm", "f16", R"(
  - y: softmax(where(x @ w > -1, x @ w, -1e9)))"},
      {"equal infinities", "f32", R"(
  - y: log(relu(x)))"},
      {"an infinity chosen at a near-tie", "bf16", R"(
  - y: where(all_reduce(p) > 0.3, -inf, 1.0))"},
      {"a NaN that is masked", "f32", R"(
  - y: where(x > 0, sqrt(x), 0))"},
  });
}

TEST_CASE("NaN and infinity: wrong programs are mismatches") {
  check_mismatch({
      {"NaN on both sides",
       "f32",
       R"(
  - y: log(x))",
       {"not-finite"}},
      {"an infinity from rounding to zero",
       "f32",
       R"(
  - y: 1 / (abs(x) + 1e12 - 1e12))",
       {"not-finite"}},
      {"an overflow",
       "f16",
       R"(
  - y: exp(8 * x))",
       {"overflow"}},
      {"an overflow that ends in a finite value",
       "f16",
       R"(
  - big: 300 * x
  - y: big / sqrt(sum(big * big, dim=1, keepdim=true)))",
       {"overflow"}},
  });
}

}  // namespace
}  // namespace spmdrun::testing
