// `import`: what a library's functions mean, and how reports point into them.
#include <doctest/doctest.h>

#include <filesystem>

#include "interpreter/report/formats.h"
#include "interpreter/report/suite.h"
#include "tests/interpreter/api/folder.h"

namespace spmdrun::testing {
namespace {

std::string importing(const std::string& files, const std::string& step, const std::string& more = "") {
  return "import: [" + files +
         "]\nmesh: 2\ninputs:\n  x: {data: [1, 2, 3, 5], placement: sharded(0)}\nsteps:\n  - y: " + step +
         "\noutputs: [y]\n" + more;
}

std::string defining(const std::string& signature, const std::string& result) {
  return "functions:\n  " + signature + ":\n    - return: " + result + "\n";
}

TEST_CASE_FIXTURE(Folder, "a library imports relative to itself, and one that is reached twice is read once") {
  write("lib/base.yaml",
        "\xef\xbb\xbf"
        "functions:\r\n  scaled(x):\r\n    - return: GAIN * x\r\n");
  write("lib/left.yaml", "import: base.yaml\n" + defining("left(x)", "scaled(x) + 1"));
  write("lib/deep/right.yaml", "import: [../link.yaml]\n" + defining("right(x)", "scaled(x) + 2"));
  std::filesystem::create_symlink("base.yaml", path("lib/link.yaml"));
  const std::string program = importing("lib/left.yaml, lib/deep/right.yaml", "left(x) + right(x) + scaled(x)");
  CHECK(piece_of(verified(program + "params: {GAIN: 10}"), "y", 0) == Numbers{33, 63});
  rejected(program, "unknown-name", "base.yaml needs the param GAIN");
}

TEST_CASE_FIXTURE(Folder, "a function hides an operation only where it has been imported") {
  write("plain.yaml", defining("f(x)", "relu(x) + hook(x)"));
  write("odd.yaml", defining("relu(x)", "0 * x"));
  const std::string hook = defining("hook(x)", "10 * x");
  CHECK(piece_of(verified(importing("plain.yaml, odd.yaml", "f(x) + relu(x)", hook)), "y", 0) == Numbers{11, 22});
  write("plain.yaml", "import: [odd.yaml]\n" + defining("f(x)", "relu(x) + hook(x)"));
  CHECK(piece_of(verified(importing("plain.yaml", "f(x)", hook)), "y", 0) == Numbers{10, 20});
}

TEST_CASE_FIXTURE(Folder, "a cycle and a clash are refused, with both places") {
  write("a.yaml", "import: [b.yaml]\n" + defining("f(x)", "x"));
  write("b.yaml", "description: b\nimport: [a.yaml]\n");
  const Report cycle = rejected(importing("a.yaml", "x"), "recursion", "a.yaml imports itself, through");
  CHECK((prints(cycle, "b.yaml:2:10") && prints(cycle, "a.yaml:1:10")));
  write("b.yaml", "import: [main.yaml]\n");
  rejected(importing("a.yaml", "x"), "recursion", "main.yaml imports itself");
  write("b.yaml", defining("f(y)", "y"));
  const Report clash = rejected(importing("a.yaml", "x"), "duplicate-name", "a.yaml:3:3");
  CHECK(prints(clash, "b.yaml:2:3"));
  rejected(importing("b.yaml", "x", defining("f(x)", "x")), "duplicate-name", "main.yaml:9:3");
}

TEST_CASE_FIXTURE(Folder, "only a library can be imported, and a library cannot be run") {
  rejected(importing("none.yaml", "x"), "unreadable-file", "main.yaml:1:10");
  rejected(importing(".", "x"), "unreadable-file", "not a regular file");
  write("other.yaml", importing("", "x"));
  rejected(importing("other.yaml", "x"), "unknown-key", "this file is a program");
  write("other.yaml", defining("f(x)", "x +"));
  rejected(importing("other.yaml", "x"), "bad-expression", "other.yaml:3:");
  rejected(defining("f(x)", "x"), "missing-key", "this file is a library");
}

TEST_CASE_FIXTURE(Folder, "an error in a library stands there, and its edit is not made in the program") {
  write("lib.yaml", defining("f(x)", "relu(sum(x))"));
  const Report report = rejected(importing("lib.yaml", "f(x)"), "partial-not-linear", "lib.yaml:3:");
  CHECK(prints(report, "in this call"));
  CHECK(report.diagnostics[0].fix_check == FixCheck::kNone);
  CHECK(report_json(report).find(R"(lib.yaml","line":3)") != std::string::npos);
  CHECK(github_annotations({.expected_verdict = "verified", .report = report}).find("lib.yaml,line=3,") !=
        std::string::npos);
  const FixedProgram fixed = fix_program({path("main.yaml")});
  CHECK(fixed.text == fixed.original);
}

TEST_CASE_FIXTURE(Folder, "a mismatch is traced into a library's steps") {
  write("lib.yaml", R"(functions:
  average(x):
    - per_rank:
        - own: mean(x)
        - total: all_reduce(own)
    - return: total
)");
  const Report report = run(importing("lib.yaml", "average(x)"));
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "mismatch");
  CHECK(report.sources.name(report.cause.value().span.source) == path("lib.yaml"));
  CHECK(prints(report, "\n  lib.yaml:4:"));
  CHECK(prints(report, "\nlib.yaml:4    own: mean(x)"));
  CHECK_FALSE(prints(report, "library:"));

  const Report searched = run(importing("lib.yaml", "average(x)"), {.fix_search = {.seconds = 600}});
  REQUIRE(searched.diagnostics.at(0).fix_check == FixCheck::kVerifies);
  CHECK(searched.cause.value().span == report.cause.value().span);
  CHECK(prints(searched, "lib.yaml, fix it there instead"));
}

TEST_CASE_FIXTURE(Folder, "the search for a fix compiles its edits with the imports and the replaced inputs") {
  write("lib.yaml", defining("own(x)", "mean(x * x)"));
  const std::string program = R"(import: [lib.yaml]
mesh: 2
inputs:
  x: {file: missing.npy, placement: sharded(0)}
steps:
  - per_rank:
      - y: all_reduce(own(x))
outputs: [y]
)";
  RunOptions options = {.overrides = {.inputs = {{"x", save("x.safetensors", {{"x", {1, 2, 3, 5}}})}}},
                        .fix_search = {.seconds = 600}};
  const Report report = run(program, options);
  INFO(text_of(report));
  REQUIRE(report.diagnostics.at(0).fix_check == FixCheck::kVerifies);
  CHECK(piece_of(verified(with_fix(report, report.diagnostics[0]), options), "y", 1) == Numbers{9.75});
}

}  // namespace
}  // namespace spmdrun::testing
