// What a report says of a proven fix.
#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include "tests/interpreter/fix/fixes.h"

namespace spmdrun::testing {
namespace {

const std::string kOwnScale =
    per_rank_program("mesh: 2\ninputs:\n  x: {shape: [12], placement: sharded(0)}",
                     {"- top: max(abs(x))", "- h: round(100 * x / top)", "- y: all_reduce(sum(h * h))"});

TEST_CASE("the error moves to the edit, and says what to write and what was checked") {
  const Report report = run_text(kOwnScale, searching());
  const Diagnostic& error = error_of_mismatch(report);
  CHECK(report.sources.text(error.span) == "max(abs(x))");
  CHECK(report.cause.value().span == error.span);
  CHECK(error.help == "take its maximum over all ranks: write `all_reduce(max(abs(x)), op=max)`");
  CHECK(notes_of(report) ==
        "this fix was checked: the edited program verifies on 2 and 3 ranks, and with another seed\n");

  const Span before = error_of_mismatch(run_text(kOwnScale)).span;
  CHECK(before != error.span);
  CHECK(std::ranges::count(error.trail, before, &Label::span) +
            std::ranges::count(error.causes, before, &Label::span) ==
        1);
}

TEST_CASE("the note says so if the fix needs even blocks") {
  const std::string program =
      per_rank_program("mesh: 2\ninputs:\n  x: {shape: [8], placement: sharded(0)}", {"- y: all_reduce(mean(x))"});
  CHECK(notes_of(run_text(program, searching())) ==
        "this fix was checked: the edited program verifies on 2 and 4 ranks, and with another seed. The edited program "
        "does not verify on 3 ranks, where the shards differ in size\n");
}

TEST_CASE("an error at a varying input stays there") {
  const Report report = run_text(
      per_rank_program("mesh: {dp: 2, tp: 2}\ninputs:\n  w: {shape: [4], placement: {dp: varying}}", {"- y: tanh(w)"}),
      searching());
  const Diagnostic& error = error_of_mismatch(report);
  CHECK(report.sources.line_number(error.span) == 3);
  CHECK(error.fix_check == FixCheck::kVerifies);
  CHECK(error.help.find("`w: broadcast(w, root=0, axis=dp)`") != std::string::npos);
}

TEST_CASE("a message that pointed at its own step names that line") {
  const Report report = run_text(
      per_rank_program(
          "mesh: 2\ninputs:\n  x: {shape: [12, 3], placement: sharded(0)}\n  w: {shape: [3], placement: replicated}",
          {"- loss: sum(tanh(x @ w)) / size()", "- g: all_reduce(grad(loss, w))", "- y: sign(g)"}),
      searching());
  const Diagnostic& error = error_of_mismatch(report);
  INFO(text_of(report));
  CHECK(error.fix_check == FixCheck::kVerifies);
  CHECK(report.sources.line_number(error.span) == 7);
  CHECK(error.message.find("this gradient") == std::string::npos);
}

TEST_CASE("the caller's overrides hold in the search") {
  const std::string program =
      per_rank_program("mesh: 2\ninputs:\n  x: {shape: [12], placement: sharded(0)}", {"- y: all_reduce(mean(x)) / 3"});
  RunOptions options = searching();
  options.overrides.ranks = 3;
  CHECK(mended(program, options) == replaced(program, "/ 3", "/ size()"));
}

}  // namespace
}  // namespace spmdrun::testing
