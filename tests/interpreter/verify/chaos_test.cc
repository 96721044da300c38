// Loops that magnify rounding.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("chaos: too little evidence is inconclusive") {
  check_inconclusive({
      {"chaos",
       "f32",
       R"(
  - y: sigmoid(all_reduce(sum(x / 7, dim=0)))
  - repeat: 200
    steps:
      - y: 3.9 * y * (1 - y))",
       {"lost-precision"}},
  });
}

TEST_CASE("chaos: wrong programs are mismatches") {
  check_mismatch({
      {"chaos on ranks that never communicate, seen through another name",
       "f32",
       R"(
  - state: ones([24]) / 3
  - per_rank:
      - repeat: 300
        steps:
          - state: (3.9 + 0.05 * tanh(mean(x, dim=0))) * state * (1 - state)
      - y: all_reduce(sin(state), op=avg))",
       {"differs-from-one-device"}},
      {"chaos on ranks that never communicate",
       "f32",
       R"(
  - y: ones([24]) / 3
  - per_rank:
      - repeat: 300
        steps:
          - y: (3.9 + 0.05 * tanh(mean(x, dim=0))) * y * (1 - y))",
       {"differs-from-one-device"}},
      {"a fault late in a chaotic loop",
       "f32",
       R"(
  - y: ones([24]) / 3
  - per_rank:
      - repeat: 300
        as: i
        steps:
          - rate: 3.9 + 0.05 * tanh(all_reduce(mean(x / 3, dim=0), op=avg))
          - y: rate * y * (1 - y) * (1 - 1e-4 * (i == 200) * (size() - 1)))",
       {"differs-from-one-device"}},
  });
}

}  // namespace
}  // namespace spmdrun::testing
