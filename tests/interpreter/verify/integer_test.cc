// Whole numbers that pass through floats.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("integers: right programs verify") {
  check_verified({
      {"integers at near-ties", "bf16", R"(
  - y: cast(round(4 * all_reduce(p)), i32))"},
      {"indices at near-ties", "bf16", R"(
  - y: argmax(all_reduce(p), dim=1))"},
      {"whole numbers that bf16 holds", "bf16", R"(
  - y: cast(cast(arange(256), bf16), i64))"},
  });
}

TEST_CASE("integers: too little evidence is inconclusive") {
  check_inconclusive({
      {"whole numbers that are finer than the type",
       "bf16",
       R"(
  - y: cast(1000 * x, i32))",
       {"lost-precision"}},
  });
}

TEST_CASE("integers: wrong programs are mismatches") {
  check_mismatch({
      {"ids that travel in bf16",
       "f32",
       R"(
  - y: cast(all_gather(shard(cast(arange(300), bf16))), i64))",
       {"changed-integer"}},
      {"positions that collide in bf16",
       "f32",
       R"(
  - positions: cast(arange(600), bf16)
  - y: (unsqueeze(positions, 1) >= positions) * 1.0)",
       {"changed-integer"}},
      {"an integer too large for f64",
       "f32",
       R"(
  - per_rank:
      - y: arange(3) + 2 ** 60 + rank())",
       {"differs-from-one-device"}},
  });
}

}  // namespace
}  // namespace spmdrun::testing
