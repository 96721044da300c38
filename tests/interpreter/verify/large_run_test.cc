// The shortcut for large runs, and its limits.
#include <doctest/doctest.h>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("a large run is still checked for claims and hidden faults") {
  const Report report = run_text(R"(
mesh: 2
inputs:
  x: {shape: [2048, 512], placement: sharded(0)}
  w: {shape: [512, 64], placement: replicated}
steps:
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: g / sqrt(sum(g * g))
outputs: [y]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "mismatch");
  CHECK(codes_of(report) == std::vector<std::string>{"hidden-fault"});
}

TEST_CASE("a large run takes the shortcut only where the placement rules prove it right") {
  const auto run_large = [](const std::string& step) {
    return run_text("mesh: 2\ninputs:\n  x: {shape: [3000000], placement: sharded(0)}\nsteps:\n  - " + step +
                    "\noutputs: [y]\n");
  };
  CHECK(run_large("y: 3 * x + x").outputs.at(0).passed_by == Criterion::kElementwise);
  CHECK(run_large("per_rank: [{y: 'assume(3 * x + x, sharded(0))'}]").outputs.at(0).passed_by == Criterion::kTolerance);
  // This is within the shortcut's bound.
  CHECK(verdict_of(run_large("y: 3 * x + x * (1 + 1e-6 * size())")) == "mismatch");
}

}  // namespace
}  // namespace spmdrun::testing
