// Branches that only the run takes, and branches that nothing takes.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

using Codes = std::vector<std::string>;
constexpr const char* kReducedUpdate = "w - 0.05 * all_reduce(sum(g))";
constexpr int kLineOfTheCondition = 9;

// In f32 the condition is false, and in exact arithmetic it holds.
Report after_a_lost_decrease(const std::string& otherwise, const std::string& more = "") {
  return run_text(std::string(R"(mesh: 2
inputs:
  g: {data: [1, 2], placement: sharded(0)}
  w: {data: [10, 20], placement: replicated}
  old: {data: 2, placement: replicated}
steps:
  - new: old - 1e-8
  - per_rank:
      - if: new < old
        steps:
          - w: )") + kReducedUpdate +
                      "\n        else:\n          - w: " + otherwise + "\noutputs: [w]\n" + more,
                  {.fix_search = {.seconds = 3000}});
}

int line_of_first_error(const Report& report) { return report.sources.position(report.diagnostics.at(0).span).line; }

TEST_CASE("a fault in a branch that only rounding takes is a mismatch") {
  for (const char* wrong :
       {"w - 0.05 * sum(g)", "assume(w - 0.05 * sum(g), replicated)", "w - 0.05 * all_reduce(sum(g), op=avg)"}) {
    const Report report = after_a_lost_decrease(wrong);
    INFO(text_of(report));
    CHECK(verdict_of(report) == "mismatch");
    CHECK(line_of_first_error(report) == 13);
    CHECK(report.diagnostics.at(0).fix.empty());
    CHECK(text_of(report).find("rounding decides this condition") != std::string::npos);
  }
  CHECK(verdict_of(after_a_lost_decrease("w - 0.01 * all_reduce(sum(g))")) == "verified");
}

TEST_CASE("training that has converged is checked in the branch that it then takes") {
  const auto train = [](const std::string& gradient) {
    return run_text(R"(mesh: 2
inputs:
  x: {shape: [8, 4], placement: sharded(0)}
  w: {shape: [4], placement: replicated}
outputs: [w]
steps:
  - best: inf
  - repeat: 150
    steps:
      - per_rank:
          - own: mean((x @ w - 1) ** 2)
          - loss, g: all_reduce(own, op=avg), grad(own, w)
          - if: loss < best
            steps:
              - w, best: w - 0.1 * all_reduce(g, op=avg), loss
            else:
              - w: w - 0.01 * )" +
                    gradient + "\n");
  };
  const Report right = train("all_reduce(g, op=avg)");
  CHECK(verdict_of(right) == "verified");
  CHECK(right.diagnostics.empty());
  CHECK(verdict_of(train("g")) == "mismatch");
}

TEST_CASE("a condition that rounding decides is blamed for what it loses, or leaves unchecked") {
  for (const Report& report : {after_a_lost_decrease("2 * w"),
                               after_a_lost_decrease("w - 0.05 * sum(g)", "reference:\n  - w: w - 0.05 * sum(g)\n")}) {
    INFO(text_of(report));
    CHECK(verdict_of(report) == "inconclusive");
    CHECK(codes_of(report) == Codes{"lost-precision"});
    CHECK(line_of_first_error(report) == kLineOfTheCondition);
  }
}

TEST_CASE("per_rank steps that never ran draw a warning") {
  const auto codes = [](const std::string& condition, const std::string& update) {
    const Report report = run_text(R"(mesh: 2
inputs:
  g: {data: [1, 2], placement: sharded(0)}
  w: {data: [10, 20], placement: replicated}
outputs: [w]
steps:
  - repeat: 3
    as: i
    steps:
      - per_rank:
          - if: )" + condition +
                                   "\n            steps:\n              - w: " + update + "\n");
    INFO(text_of(report));
    CHECK(verdict_of(report) == "verified");
    return codes_of(report);
  };
  CHECK(codes("i % 4 == 3", "w - sum(g)") == Codes{"branch-not-run"});
  CHECK(codes("max(w) < 0", kReducedUpdate) == Codes{"branch-not-run"});
  CHECK(codes("max(w) < 0", "w / 2").empty());
  CHECK(codes("max(w) > [99, 0, 99][i]", kReducedUpdate).empty());
}

}  // namespace
}  // namespace spmdrun::testing
