// Programs that overflow on purpose, and test for it.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

// `found` is 1 if the scaled gradient g has overflowed. The scale starts far too high, and is halved until it fits.
Report train(const std::string& found, const std::string& more = "") {
  return run_text(R"(mesh: 4
inputs:
  x: {shape: [16, 8], placement: sharded(0)}
  w: {shape: [8, 8], placement: replicated}
steps:
  - scale: 2.0 ** 20 * ones([])
  - per_rank:
      - repeat: 10
        steps:
          - loss: mean(cast(cast(x, f16) @ cast(w, f16), f32) ** 2)
          - g: grad(loss * scale, w)
          - found: )" +
                  found +
                  R"(
          - w: where(found > 0, w, w - 0.1 * all_reduce(g, op=avg) / scale)
          - scale: where(found > 0, scale / 2, scale)
outputs: [w, scale]
)" + more);
}

TEST_CASE("a step that all ranks skip after an overflow verifies, however the program tests for it") {
  for (const std::string test :
       {"(abs(g) < inf) == false", "g - g != 0", "g * 0 != g * 0", "(sum(g * g) < 1e30) == false",
        "(abs(all_reduce(g)) < inf) == false", "isfinite(g) == false", "any(isnan(g)) + any(isinf(g))",
        "all(isfinite(g)) == false"}) {
    const Report report = train("all_reduce(max(cast(" + test + ", f32)), op=max)");
    INFO(test, "\n", text_of(report));
    CHECK(verdict_of(report) == "verified");
    const double scale = piece_of(report, "scale", 0).at(0);
    CHECK(scale < 0x1p20);
    CHECK(scale > 0x1p10);
  }
}

TEST_CASE("a program's own reference sees the overflow too") {
  const Report report = train("all_reduce(max(cast((abs(g) < inf) == false, f32)), op=max)", R"(reference:
  - scale: 2.0 ** 20 * ones([])
  - repeat: 10
    steps:
      - g: grad(mean((x @ w) ** 2), w)
      - is_finite: min(cast(abs(g) < inf, f32))
      - w, scale: where(is_finite > 0, w - 0.1 * g, w), where(is_finite > 0, scale, scale / 2)
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("outside per_rank, an overflow in one block of a sharded value is seen by all") {
  for (const std::string found :
       {"all_reduce(any(isinf(scaled)), op=max)", "all_reduce(any(isnan(scaled - scaled)), op=max)",
        "all_reduce(all(isfinite(scaled)), op=min) == false"}) {
    const Report report = run_text(R"(mesh: 2
inputs:
  w: {data: [1, 2, 3, 4], placement: sharded(0)}
  g: {data: [0.5, 0.25, 0.125, 4], placement: sharded(0)}
steps:
  - scaled: cast(g * 30000, f16)
  - w: where()" + found + R"(, w, w - cast(scaled, f32) / 30000)
outputs: [w]
)");
    INFO(found, "\n", text_of(report));
    CHECK(verdict_of(report) == "verified");
    CHECK(piece_of(report, "w", 0) == std::vector<double>{1, 2});
  }
}

TEST_CASE("each leaf of a tree has its own outcome of a test for overflow") {
  const Report report = run_text(R"(mesh: 2
inputs:
  a: {data: [0.5, 0.25, 0.125, 4], placement: sharded(0)}
  b: {data: [0.5, 0.25, 0.125, 1], placement: sharded(0)}
  c: {data: [4, 0.25, 0.125, 1], placement: sharded(0)}
functions:
  scaled(g):
    - return: cast(g * 30000, f16)
steps:
  - overflowed: stack(map(isinf, map(scaled, [a, b, c])))
outputs: [overflowed]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
  CHECK(piece_of(report, "overflowed", 0) == std::vector<double>{0, 0, 0, 0, 1, 0});
}

TEST_CASE("a test for overflow that is not shared between the ranks is a mismatch") {
  const Report report = run_text(R"(mesh: 2
inputs:
  w: {shape: [4], placement: sharded(0)}
  g: {data: [0.5, 0.25, 0.125, 4], placement: sharded(0)}
steps:
  - per_rank:
      - scaled: cast(g * 30000, f16)
      - found: max(cast(abs(scaled) == inf, f32))
      - w: all_gather(where(found > 0, w, w - cast(scaled, f32) / 30000))
outputs: [w]
)");
  INFO(text_of(report));
  CHECK(codes_of(report) == std::vector<std::string>{"differs-from-one-device"});
}

TEST_CASE("an overflow that the program does not act on is still a mismatch") {
  const Report report = train("0 * all_reduce(max(cast(abs(g) == inf, f32)), op=max)");
  INFO(text_of(report));
  CHECK(codes_of(report) == std::vector<std::string>{"overflow"});
}

}  // namespace
}  // namespace spmdrun::testing
