#include "interpreter/cli/suite.h"

#include <doctest/doctest.h>

#include "tests/common/samples.h"
#include "tests/common/scratch.h"

namespace spmdrun::testing {
namespace {

const std::string kLibrary = "description: helpers\nfunctions:\n  twice(a):\n    - return: 2 * a\n";
const std::string kTwoAxes =
    "mesh: {dp: 2, tp: 2}\ninputs:\n  x: {shape: [4]}\nsteps:\n  - y: replicate(x)\noutputs: [y]\n";

std::vector<PlannedTest> plan(const std::string& path, Texts options = {}) {
  options.insert(options.begin(), {"test", path});
  return plan_tests(parse_invocation(options));
}

Texts names(const Scratch& scratch, const std::vector<PlannedTest>& tests) {
  Texts all;
  for (const PlannedTest& test : tests)
    all.push_back(test.file->path.substr(scratch.folder().size() + 1) + " " + test.options);
  return all;
}

TEST_CASE("a folder gives its programs at any depth, without libraries and hidden files") {
  const Scratch scratch;
  for (const char* name : {"b.yaml", "a/deep/c.yml", ".github/workflow.yml", ".hidden.yaml", "notes.txt"}) {
    scratch.write(name, kRight);
  }
  scratch.write("library.yaml", kLibrary);
  scratch.write("broken.yaml", "steps: [");
  CHECK(names(scratch, plan(scratch.folder())) == Texts{"a/deep/c.yml ", "b.yaml ", "broken.yaml "});
  CHECK(plan(scratch.path("b.yaml"), {scratch.path("./b.yaml"), scratch.path("library.yaml")}).size() == 1);
}

TEST_CASE("a path without a program is refused") {
  const Scratch scratch;
  const std::string program = scratch.write("p.yaml", kRight);
  const std::string library = scratch.write("empty/library.yaml", kLibrary);
  CHECK_THROWS_AS(plan(library), Refusal);
  CHECK_THROWS_AS(plan(scratch.path("empty")), Refusal);
  CHECK_THROWS_AS(plan(program, {scratch.path("empty")}), Refusal);
  CHECK_THROWS_AS(plan(program, {scratch.path("missing")}), Refusal);
}

TEST_CASE("each program gets the sweeps that fit it, and one that fits none is refused") {
  const Scratch scratch;
  const std::string one = scratch.write("one.yaml", kRight);
  const std::string two = scratch.write("two.yaml", kTwoAxes);
  CHECK(names(scratch, plan(scratch.folder(), {"--ranks", "1,3", "--mesh", "tp=3", "--dtype", "f64,bf16"})) ==
        Texts{"one.yaml --ranks 1 --dtype f64", "one.yaml --ranks 1 --dtype bf16", "one.yaml --ranks 3 --dtype f64",
              "one.yaml --ranks 3 --dtype bf16", "two.yaml --mesh tp=3 --dtype f64",
              "two.yaml --mesh tp=3 --dtype bf16"});
  const std::vector<PlannedTest> tests = plan(scratch.folder(), {"--ranks", "3", "--set", "scale=2", "--seed", "7"});
  CHECK(names(scratch, tests) == Texts{"one.yaml --ranks 3 --seed 7", "two.yaml --seed 7"});
  CHECK(tests[0].overrides.params.size() == 1);
  CHECK(tests[1].overrides.params.empty());
  CHECK(tests[1].overrides.seed == 7);

  CHECK_THROWS_AS(plan(two, {"--ranks", "2"}), Refusal);
  CHECK_THROWS_AS(plan(two, {"--mesh", "pt=2"}), Refusal);
  CHECK_THROWS_AS(plan(one, {"--set", "scael=2"}), Refusal);
}

TEST_CASE("tests run side by side, and are reported in order against what each expects") {
  const Scratch scratch;
  scratch.write("a.yaml", kRight);
  scratch.write("b.yaml", kWrong);
  scratch.write("c.yaml", "expect_verdict: mismatch\n" + kWrong);
  scratch.write("d.yaml", "expect_verdict: refused\nexpect_error: unknown-name\n" + kMisspelt);
  scratch.write("e.yaml", "expect_verdict: refused\nexpect_error: too-big\n" + kMisspelt);
  const std::vector<PlannedTest> tests = plan(scratch.folder(), {"--ranks", "1,2,3,8"});
  std::string outcomes;
  const std::vector<TestResult> results =
      run_tests(tests, {}, std::nullopt, 4, [&](const TestResult& result) { outcomes += result.passed() ? '+' : '-'; });
  CHECK(outcomes == std::string("++++") + "+---" + "-+++" + "++++" + "----");
  CHECK(results[3].report.mesh.value().ranks() == 8);
}

TEST_CASE("a fix is searched for once in a sweep, and not for a mismatch that is expected") {
  const Scratch scratch;
  const std::string program =
      "mesh: 2\ninputs:\n  x: {shape: [12], placement: sharded(0)}\nsteps:\n  - per_rank:\n"
      "      - y: all_reduce(sum(x), op=max)\noutputs: [y]\n";
  scratch.write("a.yaml", program);
  scratch.write("b.yaml", program + "expect_verdict: mismatch\n");
  scratch.write("c.yaml", program);
  std::string fixes;
  run_tests(plan(scratch.folder(), {"--ranks", "1,2,3"}), {.fix_search = {.seconds = 3600}}, std::nullopt, 1,
            [&](const TestResult& result) {
              const Diagnostic* error = result.report.first_error();
              fixes += error == nullptr ? '.' : (error->fix.empty() ? '-' : '+');
            });
  CHECK(fixes == std::string(".+-") + ".--" + ".+-");
}

}  // namespace
}  // namespace spmdrun::testing
