// Each `assume` is checked, whether or not an output shows it.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("claims: too little evidence is inconclusive") {
  check_inconclusive({
      {"a claim that one device never reaches",
       "f32",
       R"(
  - per_rank:
      - y: w
      - repeat: size() - 1
        steps:
          - y: assume(shift(y), replicated))",
       {"unchecked-claim"}},
  });
}

TEST_CASE("claims: wrong programs are mismatches") {
  check_mismatch({
      {"a claim of equal replicas that one device never reaches",
       "f32",
       R"(
  - per_rank:
      - y: w
      - repeat: size() - 1
        steps:
          - z: assume(sum(x), replicated))",
       {"false-claim"}},
      {"a false claim that no output shows",
       "f32",
       R"(
  - per_rank:
      - z: assume(shift(x), sharded(0))
  - y: all_reduce(sum(z)))",
       {"false-claim"}},
      {"a claim that turns false in a later iteration",
       "f32",
       R"(
  - per_rank:
      - repeat: 9
        as: i
        steps:
          - z: assume(w + (i == 5) * rank(), replicated)
  - y: z)",
       {"false-claim"}},
  });
}

}  // namespace
}  // namespace spmdrun::testing
