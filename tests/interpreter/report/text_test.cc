#include "interpreter/report/text.h"

#include <algorithm>

#include "interpreter/report/log_commands.h"
#include "tests/interpreter/report/samples.h"

namespace spmdrun {
namespace {

TEST_CASE("what a terminal would obey is made visible, and other text is kept") {
  CHECK(visible("größe 重み") == "größe 重み");
  CHECK(visible("a\x1b[2Jb\r\n\t") == R"(a\x1b[2Jb\x0d\n\t)");
  CHECK(visible(std::string("\0\x7f", 2)) == R"(\x00\x7f)");
  CHECK(visible("\xc2\x9b \xe2\x80\xae") == R"(\x9b \u202e)");
  CHECK(visible("\xff \xc0\xaf \xed\xa0\x80 \xe2\x82") == R"(\xff \xc0\xaf \xed\xa0\x80 \xe2\x82)");
}

TEST_CASE("what a CI runner would obey is escaped, and other text is kept") {
  CHECK(text_for_logs("a ###[error] ##vso[x]\n") == "a ###\\x5berror] ##vso\\x5bx]\n");
  CHECK(text_for_logs("::a::\n \u00a0::b::\n") == "\\x3a:a::\n \u00a0\\x3a:b::\n");
  const std::string harmless = "x[0] #[1] std::max\n\n  ::: main.yaml:1:4\nη";
  CHECK(text_for_logs(harmless) == harmless);
}

TEST_CASE("text is cut by columns, between characters") {
  CHECK(display_width("aé重") == 4);
  CHECK(clipped("abcdef", 6) == "abcdef");
  CHECK(clipped("abcdefg", 6) == "abc...");
  CHECK(clipped("重重重重", 6) == "重...");
  CHECK(one_line("  f(a,\n     b) ", 20) == "f(a, b)");
}

TEST_CASE("sizes and times have a fitting unit") {
  CHECK(bytes_text(1023) == "1023 B");
  CHECK(bytes_text(1536) == "1.50 KiB");
  CHECK(bytes_text(64 << 20) == "64.0 MiB");
  CHECK(seconds_text(12.5e-6) == "12.5 us");
  CHECK(seconds_text(0.25) == "250.00 ms");
}

TEST_CASE("a diagnostic shows its cause above its span, and then the remedy") {
  Sources sources;
  sources.add("mlp.yaml", std::string(7, '\n') + "  - p: x @ w\n  - h: relu(p)\n");
  const Diagnostic error = {ErrorCode::kPartialNotLinear,
                            "relu needs the whole sum",
                            span_of(sources, 0, "relu(p)"),
                            "reduce first",
                            "not linear",
                            {{span_of(sources, 0, "x @ w"), "partial from here"}}};
  CHECK(diagnostic_text(error, sources, {}) == R"(error[partial-not-linear]: relu needs the whole sum
  --> mlp.yaml:9:8
   |
 8 |   - p: x @ w
   |        ----- partial from here
 9 |   - h: relu(p)
   |        ^^^^^^^ not linear
help: reduce first
)");
  CHECK(has(diagnostic_text(error, sources, {.colour = true}), "\x1b[1;31merror[partial-not-linear]\x1b[0m"));

  const std::string twice = diagnostics_text({error, error}, sources, {.has_example = [](ErrorCode) { return true; }});
  CHECK(has(twice, "spmdrun explain partial-not-linear"));
  CHECK(twice.find("spmdrun explain") == twice.rfind("spmdrun explain"));
  CHECK_FALSE(has(diagnostics_text({error}, sources, {.has_example = [](ErrorCode) { return false; }}), "explain"));
  CHECK(has(diagnostics_text(std::vector(100, error), sources, {}), "and 70 more"));
}

TEST_CASE("causes may be far away, on the same line, in another file or nowhere") {
  Sources sources;
  sources.add("main.yaml", "y: clip(g)\n");
  sources.add("library", "first\n\n\nn: a + b\n");
  const Diagnostic error = {.code = ErrorCode::kBadValue,
                            .message = "message",
                            .span = span_of(sources, 1, "b"),
                            .causes = {{span_of(sources, 0, "clip(g)"), "called here"},
                                       {span_of(sources, 1, "a"), "left"},
                                       {span_of(sources, 1, "first"), "far"},
                                       {{}, "nowhere"}}};
  CHECK(diagnostic_text(error, sources, {}) == R"(error[bad-value]: message
  --> library:4:8
   |
 1 | first
   | ----- far
...
 4 | n: a + b
   |    - left
   |        ^
  ::: main.yaml:1:4
   |
 1 | y: clip(g)
   |    ------- called here
note: nowhere
)");
}

TEST_CASE("the trail follows the source, and the fix follows the help") {
  Sources sources;
  sources.add("mlp.yaml", std::string(8, '\n') + "  - p: x @ w\n  - h: relu(p)\n");
  sources.add("library", "n: a + b\n");
  const Diagnostic error = {.code = ErrorCode::kDiffersFromOneDevice,
                            .message = "h is off",
                            .span = span_of(sources, 0, "relu(p)"),
                            .help = "reduce first",
                            .causes = {{{}, "it verifies on 2 and 3 ranks"}},
                            .fix = {{span_of(sources, 0, "(p)"), "(all_reduce(p))"}},
                            .fix_check = FixCheck::kVerifies,
                            .trail = {{span_of(sources, 0, "x @ w"), "`p` is a term"},
                                      {span_of(sources, 1, "a + b"), "so is `n`"},
                                      {span_of(sources, 0, "relu(p)"), "`h` is not"},
                                      {{}, "nor is any later value"}}};
  CHECK(diagnostic_text(error, sources, {}) == R"(error[differs-from-one-device]: h is off
  --> mlp.yaml:10:8
   |
10 |   - h: relu(p)
   |        ^^^^^^^
trail:
  line 9:  `p` is a term
  library: so is `n`
  line 10: `h` is not
           nor is any later value
help: reduce first
fix:
10 -   - h: relu(p)
10 +   - h: relu(all_reduce(p))
note: it verifies on 2 and 3 ranks
)");
}

TEST_CASE("a fix says how far it was checked") {
  Report report = fixed_mismatch_with("x");
  report.diagnostics[0].fix_check = FixCheck::kCompiles;
  CHECK(
      has(report_text(report).diagnostics, "\nfix (checked by compiling: it removes this error, but was not run):\n"));
  report.diagnostics[0].fix_check = FixCheck::kNone;
  CHECK(has(report_text(report).diagnostics, "\npossible edit (not checked):\n"));
  CHECK_FALSE(has(report_text(report).diagnostics, "fix"));
}

TEST_CASE("the marker stays under its span") {
  const auto snippet = [](const std::string& line, std::string_view part) {
    Sources sources;
    sources.add("p", line);
    const std::string text = diagnostic_text({ErrorCode::kBadValue, "m", span_of(sources, 0, part)}, sources, {});
    return text.substr(text.find(" 1 |"));
  };
  CHECK(snippet("重\t\x1b bad", "bad") == " 1 | 重\\t\\x1b bad\n   |          ^^^\n");
  CHECK(snippet("f(a,\n  b)", "f(a,\n  b)") == " 1 | f(a,\n   | ^^^^\n");
  CHECK(snippet("", "") == " 1 |\n   | ^\n");
  CHECK(snippet(std::string(100000, 'a') + "bad" + std::string(100000, 'c'), "bad") ==
        " 1 | ..." + std::string(40, 'a') + "bad" + std::string(97, 'c') + "...\n   | " + std::string(43, ' ') +
            "^^^\n");
}

TEST_CASE("a run prints its steps, then each error beside its tolerance, the cause and the verdict") {
  Report report = mismatch_with("y");
  report.diagnostics.clear();
  report.outputs[0].detail = "worst on rank 1";
  CHECK(report_text(report).all() == R"(line  step              times  shape  placement   collective  bytes
   2  y: all_reduce(x)      3  [2]    replicated  all_reduce   48 B

traffic: 48 B in 3 calls
memory:  peak 96 B on rank 0
time:    2.50 s, the median of 4 runs from 1.00 s to 10.00 s

output  shape  rel. error  tolerance
y       [2]       7.5e-01    2.0e-06  MISMATCH: 0.25 times what it should be

y: worst on rank 1

cause: it is divided twice
  --> y:2:8
   |
 2 |   - y: all_reduce(x)  # y
   |        ^^^^^^^^^^^^^

mismatch: 1 of 1 output out of tolerance; mesh 2; cpu back end, 2 ranks on 1 thread
)");
}

TEST_CASE("an inconclusive run gives its reason once, and is not worded as a mismatch") {
  Report report = inconclusive_with("y");
  const ReportText text = report_text(report);
  CHECK(has(text.outputs, "y       [2]       1.0e+00    2.0e-06  INCONCLUSIVE\n"));
  CHECK(has(text.diagnostics, "error[lost-precision]: rounding decides this result"));
  CHECK(text.cause.empty());
  CHECK(text.verdict.starts_with(
      "inconclusive: no fault was found, but 1 of 1 output could not be verified; mesh 2; cpu"));
  CHECK(report_text(report, {.colour = true}).verdict.starts_with("\x1b[1;33minconclusive"));
  CHECK(exit_status(report.verdict) == 4);

  report.outputs = {{.name = "y", .ok = true}};
  CHECK(has(report_text(report).verdict, "but the run could not be verified"));
}

TEST_CASE("beside a mismatch, inconclusive outputs are not counted as wrong, and do not crowd it out") {
  Report report = mismatch_with("y");
  report.outputs.insert(report.outputs.begin(), 50, inconclusive_with("z").outputs[0]);
  const ReportText text = report_text(report);
  CHECK(has(text.outputs, "MISMATCH"));
  CHECK(has(text.outputs, "10 more that are inconclusive"));
  CHECK(text.verdict.starts_with("mismatch: 1 of 51 outputs out of tolerance"));
}

TEST_CASE("an output says which test it passed, unless that is the tolerance") {
  const auto passing_by = [](Criterion criterion) {
    Report report = {.verdict = Verdict::kVerified};
    report.outputs = {{.name = "y", .ok = true, .passed_by = criterion, .rel_error = 0.01, .tolerance = 2e-6}};
    return report_text(report).all();
  };
  CHECK(has(passing_by(Criterion::kTolerance), "  ok\n\nverified: 1 output within tolerance\n"));
  CHECK(has(passing_by(Criterion::kAudit),
            "  ok: every step was within rounding, and the error is under 10%\n\n"
            "verified: 1 of 1 output over the tolerance, but only through rounding\n"));
  CHECK(has(passing_by(Criterion::kElementwise), "  ok: every element"));
  CHECK(has(passing_by(Criterion::kRelError), "  ok: within the `rel_error`"));
}

TEST_CASE("on one rank, the verdict line says that nothing was distributed") {
  Report report = mismatch_with("y");
  CHECK_FALSE(has(report_text(report).verdict, "distributed"));
  report.mesh = Mesh({{"dp", 1}, {"tp", 1}});
  CHECK(has(report_text(report).verdict, "; on one rank, nothing was distributed; cpu back end"));
}

TEST_CASE("an output's detail is not repeated after a cause that ends with it") {
  Report report = mismatch_with("y");
  report.outputs[0].detail = "divided twice";
  CHECK(has(report_text(report).all(), "cause: it is divided twice"));
  CHECK_FALSE(has(report_text(report).all(), "y: divided twice"));
}

TEST_CASE("no control character of the user's reaches the terminal") {
  const std::string hostile = "a\x1b[2J\a\rb";
  const std::string text =
      report_text(mismatch_with(hostile), {}, true).all() + report_text(fixed_mismatch_with(hostile)).all();
  CHECK(std::none_of(text.begin(), text.end(), [](char c) { return c != '\n' && c >= 0 && c < ' '; }));
  CHECK(has(text, R"(a\x1b[2J\x07\x0db)"));
}

TEST_CASE("a long table is cut in a run, and a failing output is never what is cut") {
  Report report = mismatch_with("last");
  report.steps.resize(5000, report.steps[0]);
  report.outputs.insert(report.outputs.begin(), 5000, {"fine", {2}, true});
  const std::string text = report_text(report).all();
  CHECK(std::count(text.begin(), text.end(), '\n') < 700);
  CHECK(has(text, "4400 more steps"));
  CHECK(has(text, "MISMATCH"));
}

}  // namespace
}  // namespace spmdrun
