// The `reference` key.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

// The steps give the average of each rank's largest entry, and cannot run on one device. `rest` starts on line 12.
std::string with_reference(const std::string& rest) {
  return R"(mesh: 4
params: {N: size()}
inputs:
  x: {shape: [2 * N], placement: sharded(0)}
functions:
  total(v):
    - per_rank:
        - return: all_reduce(sum(v))
steps:
  - per_rank:
      - y: total(max(reshape(x, [1, 2]))) / N
)" + rest +
         "\n";
}

TEST_CASE("one device runs the reference, with the mesh's sizes and without communication") {
  for (const auto& [step, verdict] : {std::pair{"total(max(reshape(x, [N, 2]), dim=1)) / size()", "verified"},
                                      {"mean(max(reshape(all_gather(x), [size(), -1]), dim=1))", "verified"},
                                      {"total(max(reshape(x, [N, 2]), dim=1))", "mismatch"},
                                      {"max(x)", "mismatch"}}) {
    const Report report = run_text(with_reference(fmt::format("reference:\n  - y: {}\noutputs: [y]", step)));
    INFO(text_of(report));
    CHECK(verdict_of(report) == verdict);
  }
}

TEST_CASE("with a reference, params keep their values although no input depends on them") {
  const Report report = run_text("mesh: 3\nparams: {P: size()}\nsteps: [y: 3]\nreference: [y: P]\noutputs: [y]\n");
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("equals sees what the reference binds") {
  const std::string rest = "reference:\n  - tops: max(reshape(x, [N, 2]), dim=1)\nexpect:\n  y:\n    equals: ";
  CHECK(verdict_of(run_text(with_reference(rest + "sum(tops) / size()"))) == "verified");
  CHECK(verdict_of(run_text(with_reference(rest + "sum(tops)"))) == "mismatch");
}

TEST_CASE("a fault in the reference is an ordinary error, at its own line") {
  struct Case {
    const char* reference;
    const char* code;
    int line;
    const char* says;
  };
  for (const Case& expected : std::initializer_list<Case>{
           {"reference:\n  - y: reshape(x, [3])", "shape-mismatch", 13, "[3]"},
           {"reference:\n  - y: 2 * y", "unknown-name", 13, "nothing is named y"},
           {"reference:\n  - z: max(x)", "unknown-name", 14, "the reference does not assign y"},
           {"reference:\n  - y: [max(x), 1]", "shape-mismatch", 14, "entry by entry"},
           {"reference:\n  - repeat: 9\n    as: i\n    steps:\n      - y: select(x, 0, i)", "index-out-of-range", 16,
            "index 8"},
           {"reference:\n  - return: x", "bad-step", 13, "return"},
           {"reference:", "bad-step", 12, "`reference` has no steps"},
           {"reference: []", "bad-step", 12, "`reference` has no steps"},
           {"reference: max(x)", "bad-value", 12, "a list of steps"},
           {"refrence:\n  - y: max(x)", "unknown-key", 12, "`reference`"},
       }) {
    const Report report = check_text(with_reference(std::string(expected.reference) + "\noutputs: [y]"));
    INFO(text_of(report));
    REQUIRE(codes_of(report) == std::vector<std::string>{expected.code});
    const Diagnostic& error = report.diagnostics[0];
    CHECK(report.sources.position(error.span).line == expected.line);
    CHECK((error.message + error.help).find(expected.says) != std::string::npos);
  }
}

TEST_CASE("a gradient that is missing in the reference draws its warning") {
  const Report report = check_text(with_reference("reference:\n  - y: sum(grad(sum(detach(x)), x))\noutputs: [y]"));
  CHECK(codes_of(report) == std::vector<std::string>{"no-gradient"});
}

}  // namespace
}  // namespace spmdrun::testing
