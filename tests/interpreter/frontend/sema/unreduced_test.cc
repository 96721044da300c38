// A forgotten all_reduce is refused, also at the very end and on a weight that starts at zero.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

void check_fix_verifies(const Report& report) {
  REQUIRE_FALSE(report.first_error()->fix.empty());
  const std::string program = with_fix(report, *report.first_error());
  const Report fixed = run_text(program);
  INFO(program, text_of(fixed));
  CHECK(verdict_of(fixed) == "verified");
  CHECK(fixed.diagnostics.empty());
}

TEST_CASE("a partial output is refused, and its fix verifies") {
  for (const char* steps : {"y: grad(mean(tanh(rows * whole)), whole)", "y: terms_ab", "y: min(tiles)",
                            "y: sum(tiles, dim=1)", "y: [terms, 2 * terms]", "y: [whole, 1, [terms, tops], terms_ab]",
                            "y: terms; z: all_reduce(y, axis=a)", "y: sum(rows) * select(rows_b, 0, 3)",
                            "| y: assume(2 * terms, a=partial)", "| y: assume(terms * (rank(b) >= 0), a=partial)"}) {
    const Report report = check_text(sample(steps));
    INFO(steps, "\n", text_of(report));
    REQUIRE(codes_of(report) == std::vector<std::string>{"partial-output"});
    check_fix_verifies(report);
  }
}

constexpr const char* kRows = "mesh: 2\ninputs:\n  x: {data: [1, 2, 3], placement: sharded(0)}\n";

TEST_CASE("one fix mends all partial outputs, however the steps are laid out") {
  for (const char* steps :
       {"steps:\n- s: sum(x)\n- m: max(x)  # the largest\n\n# What is compared.\n",
        "steps:\n    - s: sum(x)\n    - repeat: 2\n      steps:\n        - m: max(x)\n",
        "steps:\n  - s: sum(x)\n  - m: >\n      max(\n      x)\n", "steps: &all\n  - s: sum(x)\n  - m: max(x)\n",
        "steps: [s: sum(x), {m: max(x)}]\n", "steps: [\n  s: sum(x),\n  m: max(x),\n  ]\n",
        "x-last: &last {m: max(x)}\nsteps: [s: sum(x), *last]\n"}) {
    const Report report = check_text(fmt::format("{}{}outputs: [s, m]\n", kRows, steps));
    INFO(steps, text_of(report));
    REQUIRE(codes_of(report) == std::vector<std::string>{"partial-output"});
    check_fix_verifies(report);
  }
}

TEST_CASE("a partial output is traced to where it became so") {
  const Report report = check_text(fmt::format("{}steps:\n  - s: sum(x)\n  - y: 2 * s\noutputs: [y]\n", kRows));
  REQUIRE(report.first_error()->causes.size() == 1);
  CHECK(report.sources.text(report.first_error()->causes[0].span) == "sum(x)");
}

TEST_CASE("only a placement or pieces ask for a partial output") {
  for (const auto& [expectation, verdict] : {std::pair{"placement: partial", "verified"},
                                             {"pieces: [3, 3]", "verified"},
                                             {"data: 6", "refused"},
                                             {"equals: sum(x)", "refused"},
                                             {"shape: [], rel_error: 0.1", "refused"}}) {
    const Report report = run_text(fmt::format("{}steps:\n  - s: sum(x)\nexpect:\n  s: {{{}}}\n", kRows, expectation));
    INFO(text_of(report));
    CHECK(verdict_of(report) == verdict);
  }
}

TEST_CASE("on one rank a forgotten all_reduce is refused too, but not a ring that has no hop to take") {
  CHECK(outcome_of(check_text(fmt::format("{}steps: [s: sum(x)]\noutputs: [s]\n", kRows), on_ranks(1))) ==
        "partial-output");
  const auto ring = [](const char* hops, int ranks) {
    return verdict_of(run_text(fmt::format(R"({}steps:
  - term: sum(x)
  - per_rank:
      - total: term
      - repeat: {}
        steps:
          - term: shift(term)
          - total: total + term
outputs: [total]
)",
                                           kRows, hops),
                               on_ranks(ranks)));
  };
  CHECK(ring("size() - 1", 1) == "verified");
  CHECK(ring("0", 2) == "refused");
}

std::string with_zero_input(const std::string& steps) {
  return fmt::format(R"(mesh: 3
inputs:
  x: {{shape: [6, 4], placement: sharded(0)}}
  z: {{shape: [4], init: zeros, placement: replicated}}
steps:
{}
outputs: [z]
)",
                     steps);
}

TEST_CASE("a weight that starts at zero is refused at its unreduced update") {
  const Report report =
      check_text(with_zero_input("  - repeat: 4\n    steps:\n      - z: z - 0.1 * grad(mean((x @ z - 1) ** 2), z)"));
  INFO(text_of(report));
  REQUIRE(codes_of(report) == std::vector<std::string>{"counted-per-rank"});
  CHECK(report.first_error()->help.find("zeros") == std::string::npos);
  check_fix_verifies(report);
}

TEST_CASE("a sum that is collected in an input of zeros is told to start in a step") {
  const std::string collect = "  - repeat: 4\n    steps:\n      - z: z + sum(x, dim=0)\n  - z: all_reduce(z)";
  const Report report = check_text(with_zero_input(collect));
  INFO(text_of(report));
  REQUIRE(outcome_of(report) == "counted-per-rank");
  CHECK(report.first_error()->help.find("zeros_like(z)") != std::string::npos);
  CHECK(verdict_of(run_text(with_zero_input("  - z: zeros_like(z)\n" + collect))) == "verified");
}

}  // namespace
}  // namespace spmdrun::testing
