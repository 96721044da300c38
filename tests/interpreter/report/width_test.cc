#include "interpreter/report/tensor_text.h"
#include "interpreter/report/text.h"
#include "tests/interpreter/report/samples.h"

namespace spmdrun {
namespace {

TEST_CASE("prose wraps at spaces, with a hanging indent") {
  CHECK(wrapped("help: one two three four", 13, 6) == "help: one two\n      three\n      four");
  CHECK(wrapped("  a  b\n\nc d e\n", 6, 1) == "  a  b\n\nc d e\n");
  CHECK(wrapped("重重 重重 ab", 8, 0) == "重重\n重重 ab");
  CHECK(wrapped("\x1b[1mone\x1b[0m two three", 7, 0) == "\x1b[1mone\x1b[0m two\nthree");
  CHECK(wrapped("", 5, 2).empty());
}

TEST_CASE("a path, a shape, a quantity and short code stay whole") {
  CHECK(wrapped("at a/long/path.yaml:12:3 here", 10, 2) == "at\n  a/long/path.yaml:12:3\n  here");
  CHECK(wrapped("shape [2, 3]", 10, 0) == "shape\n[2, 3]");
  CHECK(wrapped("sends 1.50 KiB", 12, 0) == "sends\n1.50 KiB");
  CHECK(wrapped("see line 12", 9, 0) == "see\nline 12");
  CHECK(wrapped("run `spmdrun fix`", 14, 0) == "run\n`spmdrun fix`");
  CHECK(wrapped("[10, 20, 30]", 8, 0) == "[10, 20,\n30]");
}

TEST_CASE("nested calls are broken only if nothing else fits") {
  CHECK(wrapped("y: logsumexp(all_gather(softmax(x)))", 34, 1) == "y:\n logsumexp(all_gather(softmax(x)))");
  CHECK(wrapped("logsumexp(all_gather(softmax(x)))", 30, 1) == "logsumexp(\n all_gather(softmax(x)))");
  CHECK(wrapped("a_program_of_mine(copy).yaml:12", 20, 1) == "a_program_of_mine(copy).yaml:12");
}

TEST_CASE("wrapping starts no line with a command for a CI runner") {
  for (int width = 1; width < 30; ++width) {
    CHECK_FALSE(has(wrapped("the name ::error::x or ::: is odd", width, 0), "\n::"));
  }
}

std::vector<std::vector<Cell>> rows_to_fit() {
  return {{{"n"}, {"step"}, {"sent bytes"}, {"why"}},
          {{"1"}, {"y: f(x)"}, {"48 B"}, {"it is partial"}},
          {{"2"}, {"z: g(y, y) + h(y, y)"}, {"96 B"}}};
}

TEST_CASE("a narrow table wraps its headings, gives a long step its own line, and folds columns") {
  CHECK(table_text(rows_to_fit(), "rlrl", {.width = 24}, {.foldable = {{3}}, .main_column = 1}) ==
        "                    sent\n"
        "n  step            bytes\n"
        "1  y: f(x)          48 B\n"
        "       -> why: it is\n"
        "          partial\n"
        "2  z: g(y, y) + h(y, y)\n"
        "                    96 B\n");
}

TEST_CASE("a table that cannot fold is split, and each part has the key") {
  const std::vector<std::vector<Cell>> rows = {{{"mesh"}, {"a"}, {"b"}, {"c"}},
                                               {{"dp=2"}, {"1111"}, {"2222"}, {"3333"}}};
  CHECK(table_text(rows, "lrrr", {.width = 22}) == "mesh     a     b     c\ndp=2  1111  2222  3333\n");
  CHECK(table_text(rows, "lrrr", {.width = 21}) == "mesh     a     b\ndp=2  1111  2222\n\nmesh     c\ndp=2  3333\n");
}

TEST_CASE("a long source line shows a window with the carets under their span, and a fix keeps its code whole") {
  Sources sources;
  sources.add("p", "y: first + second + third + bad(x) + fourth + fifth  # a remark\n");
  const Diagnostic error = {.code = ErrorCode::kBadValue,
                            .message = "m",
                            .span = span_of(sources, 0, "bad(x)"),
                            .why = "this label is too long to stand beside it",
                            .fix = {{span_of(sources, 0, "bad"), "good"}},
                            .fix_check = FixCheck::kVerifies};
  CHECK(diagnostic_text(error, sources, {.width = 30}) == R"(error[bad-value]: m
  --> p:1:29
   |
 1 | ...nd + third + bad(x)...
   |                 ^^^^^^
   |       this label is too
   |       long to stand
   |       beside it
fix:
 1 - y: first + second + third + bad(x) + fourth + fifth # ...
 1 + y: first + second + third + good(x) + fourth + fifth # ...
)");
}

TEST_CASE("a tensor that is too wide keeps its first and last columns") {
  CHECK(side_by_side({panel_of("t", counting({1, 8}, 1000))}, {.width = 32}) ==
        "  t [1, 8]\n  1000  1001  ...  1006  1007\n");
  CHECK(side_by_side({panel_of("t", counting({1, 1, 100}, 1000))}, {.width = 26}) ==
        "  t [1, 1, 100]\n  [0, 0]  1000  ...  1099\n");
}

TEST_CASE("a narrow table of outputs keeps each result in its row, with the reason under it") {
  CHECK(has(report_text(mismatch_with("y"), {.width = 60}).outputs,
            "2.0e-06  MISMATCH\n    -> 0.25 times what it should be\n"));
}

TEST_CASE("in any width the last line begins with the verdict, and no detail is lost") {
  Report report = mismatch_with("y");
  report.diagnostics.clear();
  CHECK(report_text(report, {.width = 80}).verdict ==
        "cpu back end, 2 ranks on 1 thread\nmismatch: 1 of 1 output out of tolerance; mesh 2\n");
  CHECK(report_text(report, {.width = 45}).verdict ==
        "mesh 2; cpu back end, 2 ranks on 1 thread\nmismatch: 1 of 1 output out of tolerance\n");
  const std::string narrow = report_text(report, {.width = 35}).verdict;
  CHECK(narrow.starts_with("1 of 1 output out of tolerance;"));
  CHECK(narrow.ends_with("thread\nmismatch: see above\n"));
}

}  // namespace
}  // namespace spmdrun
