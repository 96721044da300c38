#include "interpreter/api/check_fixes.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "tests/common/programs.h"
#include "tests/common/samples.h"

namespace spmdrun::testing {
namespace {

std::string with_terms(const std::string& steps, const std::string& more = "") {
  return R"(mesh: 2
inputs:
  p: {shape: [4], placement: partial}
  q: {shape: [4], placement: partial}
  whole: {shape: [4], placement: replicated}
)" + more +
         "steps:\n" + steps + "outputs: [y]\n";
}

Diagnostic first_refusal(const std::string& program) {
  const Report report = check_text(program);
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "refused");
  return report.diagnostics[0];
}

std::string notes_of(const Diagnostic& error) {
  std::string notes;
  for (const Label& cause : error.causes) notes += cause.span.exists() ? "" : cause.text;
  return notes;
}

TEST_CASE("a fix does not put one rank's result in the place of the other ranks' shards") {
  const Report report = check_text(R"(mesh: 2
inputs:
  h: {shape: [4, 3], placement: sharded(0)}
steps:
  - per_rank:
      - total: reduce(sum(abs(h)))
      - y: assume(h / total, sharded(0))
outputs: [y]
)");
  REQUIRE(report.diagnostics.at(0).fix_check == FixCheck::kCompiles);
  CHECK(verdict_of(run_text(with_fix(report, report.diagnostics[0]))) == "verified");
}

TEST_CASE("a refusal's fix is checked, beside errors that have nothing to do with it") {
  for (const std::string& program : {with_terms("  - y: relu(p)\n"), with_terms("  - y: relu(p)\n  - z: nothing\n"),
                                     with_terms("  - y: whole\n", "  z: {shape: [1], placment: partial}\n")}) {
    CAPTURE(program);
    const Diagnostic error = first_refusal(program);
    CHECK(error.fix.size() == 1);
    CHECK(error.fix_check == FixCheck::kCompiles);
    CHECK(notes_of(error).empty());
  }
}

TEST_CASE("a fix that uncovers another error is kept, and tells of it") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {with_terms("  - h: relu(p)\n  - y: h @ ones([3])\n"), "another error: "},
      {with_terms("  - y: relu(p) + nothing\n"), "nothing is named nothing"},
      {with_terms("  - y: minimum(p, q)\n"), "q is partial"},
      {with_terms("  - y: minimum(p, p)\n"), "p is partial"},
      {with_terms("  - y: whole\n") + "expect:\n  y: {equals: sum(nothing, dim=0)}\n", "nothing is named nothing"}};
  for (const auto& [program, next] : cases) {
    const Diagnostic error = first_refusal(program);
    INFO(error.message, " / ", notes_of(error));
    CHECK(error.fix_check == FixCheck::kCompiles);
    CHECK(notes_of(error).starts_with("after the fix, the program has another error: "));
    CHECK(has(notes_of(error), next));
  }
}

TEST_CASE("one fix moves a reduction inside the step that needs it, or drops a step that changes nothing") {
  for (const auto& [step, fixed] : std::vector<std::pair<std::string, std::string>>{
           {"all_reduce(relu(p))", "relu(all_reduce(p))"},
           {"2 * all_reduce(p + whole)", "2 * (all_reduce(p) + whole)"},
           {"reduce_scatter(p + whole, dim=0)", "shard(all_reduce(p) + whole, dim=0)"},
           {"shard(reduce_scatter(p), dim=-1)", "reduce_scatter(p)"}}) {
    const Report report = check_text(with_terms("  - y: " + step + "\n"));
    CHECK(notes_of(report.diagnostics.at(0)).empty());
    CHECK(with_fix(report, report.diagnostics[0]) == with_terms("  - y: " + fixed + "\n"));
  }
}

TEST_CASE("a fix that brings an error of its own is dropped, and its help is only a hint") {
  const std::string function = "functions:\n  f(v):\n    - return: relu(v)\n";
  for (const std::string& program : {
           with_terms("  - y: wohle @ ones([3])\n"),          // the near name has the wrong shape
           with_terms("  - y: f(whole) + f(p)\n", function),  // the other call has nothing to reduce
           with_terms("  - y: reul(whole, like=whole)\n"),    // the near function takes other arguments
           with_terms("  - y: whole\n") + "ouputs: [y]\n",    // the key is there already
       }) {
    const Diagnostic error = first_refusal(program);
    INFO(error.message, " / ", notes_of(error));
    CHECK(error.fix.empty());
    CHECK(error.fix_check == FixCheck::kNone);
    CHECK(has(error.help, "treat it only as a hint"));
    CHECK(has(notes_of(error), "still refused: "));
  }
}

TEST_CASE("a step that is left out keeps its brackets only where an operator needs them") {
  const auto replacement = [](const std::string& step) {
    return first_refusal(with_terms("  - y: " + step + "\n  - z: y\n")).fix.at(0).text;
  };
  CHECK(replacement("2 * all_reduce(whole+1)") == "(whole+1)");
  CHECK(replacement("all_reduce(whole + 1)\n      * 2") == "(whole + 1)");
  CHECK(replacement("all_reduce(whole + 1)") == "whole + 1");
  CHECK(replacement("2 * all_reduce(sum(whole, dim=0))") == "sum(whole, dim=0)");
}

TEST_CASE("a fix goes to the argument that has the placement, in an operation of several steps") {
  const Diagnostic error = first_refusal(with_terms("  - y: clamp(first, whole, p)\n", "  first: {shape: [4]}\n"));
  CHECK(error.message == "first is on(0), but p is partial");
  CHECK(error.fix.at(0).text == "replicate(first)");
}

// Each "x" of its text is an error, whose fix is "yy".
Compiled refusing_each_x(const std::string& text) {
  Compiled compiled;
  compiled.sources.add("p", text);
  for (uint32_t at = 0; at < text.size(); ++at) {
    if (text[at] != 'x') continue;
    if (!compiled.error) compiled.error = Error{Verdict::kRefused};
    const Span span = {0, at, at + 1};
    compiled.error->diagnostics.push_back({.code = ErrorCode::kUnknownName, .span = span, .fix = {{span, "yy"}}});
  }
  return compiled;
}

TEST_CASE("with no time left only the first fix is checked, and the others do not claim to be") {
  for (const double seconds : {0.0, double{INFINITY}}) {
    Compiled compiled = refusing_each_x(std::string(30, 'x'));
    int compiles = 0;
    const auto compile = [&](const std::string& text) {
      ++compiles;
      return refusing_each_x(text);
    };
    check_fixes(compiled, compile, seconds);
    const std::vector<Diagnostic>& errors = compiled.error.value().diagnostics;
    CHECK(compiles == (seconds == 0 ? 1 : 30));
    CHECK(errors[0].fix_check == FixCheck::kCompiles);
    CHECK(std::ranges::count(errors, FixCheck::kCompiles, &Diagnostic::fix_check) == compiles);
  }
}

TEST_CASE("a fix is not checked by a compile that the machine lets down, or that stops sooner") {
  Compiled compiled = refusing_each_x("x");
  compiled.mesh = Mesh({{"world", 2}});
  const Diagnostic& error = compiled.error.value().diagnostics[0];
  check_fixes(compiled, [](const std::string&) { return Compiled{.error = Error{Verdict::kFailed, {{}}}}; });
  CHECK(error.fix.size() == 1);
  CHECK(error.fix_check == FixCheck::kNone);
  check_fixes(compiled, [](const std::string&) { return Compiled{.error = Error{Verdict::kRefused, {{}}}}; });
  CHECK(error.fix.empty());
}

}  // namespace
}  // namespace spmdrun::testing
