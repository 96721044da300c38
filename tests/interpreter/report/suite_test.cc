#include "interpreter/report/suite.h"

#include "tests/interpreter/report/samples.h"

namespace spmdrun {
namespace {

TestResult stopped(Verdict verdict, const std::string& expected_verdict, const std::string& expected_error = "") {
  TestResult result = {"", expected_verdict, expected_error, 0, mismatch_with("p.yaml")};
  result.report.stop(verdict, {{ErrorCode::kBadName, "one"}, {ErrorCode::kBadValue, "two"}});
  return result;
}

TEST_CASE("a test passes on the expected verdict, with the pinned error if there is one") {
  CHECK(stopped(Verdict::kRefused, "refused").passed());
  CHECK(stopped(Verdict::kRefused, "refused", "bad-value").passed());
  CHECK(stopped(Verdict::kRefused, "verified").shortfall() == "refused, but expected verified");
  CHECK(stopped(Verdict::kRefused, "refused", "third").shortfall() ==
        "refused with bad-name, but expected the error third");
  CHECK_FALSE(stopped(Verdict::kRefused, "refused", "redundant-sync").passed());  // only a warning
  CHECK_FALSE(stopped(Verdict::kFailed, "refused").passed());
}

TEST_CASE("a suite has failed only if the machine is all that let it down") {
  const TestResult pass = stopped(Verdict::kRefused, "refused");
  const TestResult machine = stopped(Verdict::kFailed, "verified");
  CHECK(suite_verdict({pass}) == Verdict::kVerified);
  CHECK(suite_verdict({machine, pass}) == Verdict::kFailed);
  CHECK(suite_verdict({machine, stopped(Verdict::kRefused, "verified"), machine}) == Verdict::kMismatch);
}

TEST_CASE("an inconclusive run passes only where it is expected, and a plan cannot tell") {
  const Report report = inconclusive_with("p");
  CHECK(test_text({"", "inconclusive", "lost-precision", 0, report}, {}) == "ok    p (inconclusive, as expected)\n");
  CHECK_FALSE(TestResult{"", "inconclusive", "empty-comparison", 0, report}.passed());
  CHECK_FALSE(TestResult{"", "mismatch", "", 0, report}.passed());
  CHECK(TestResult{"", "inconclusive", "", 0, {.verdict = Verdict::kChecked}, true}.passed());

  const TestResult surprise = {"", "verified", "", 0, report};
  CHECK(has(test_text(surprise, {}), "FAIL  p: inconclusive, but expected verified"));
  CHECK(has(junit_xml({surprise}), R"(<failure type="inconclusive" message="inconclusive, but expected verified">)"));
  CHECK(github_annotations(surprise).starts_with("::error file=p,line=2,col=8,title=spmdrun%3A lost-precision::"));
}

TEST_CASE("a mismatch, a refusal and a failure all outrank an inconclusive run") {
  const TestResult inconclusive = {"", "verified", "", 0, inconclusive_with("p")};
  CHECK(suite_verdict({stopped(Verdict::kRefused, "refused"), inconclusive}) == Verdict::kInconclusive);
  CHECK(suite_verdict({stopped(Verdict::kFailed, "verified"), inconclusive}) == Verdict::kFailed);
  CHECK(suite_verdict({inconclusive, stopped(Verdict::kRefused, "verified")}) == Verdict::kMismatch);
  CHECK(worst_verdict({{.verdict = Verdict::kChecked}, inconclusive.report}) == Verdict::kInconclusive);
  for (const Verdict worse : {Verdict::kMismatch, Verdict::kRefused, Verdict::kFailed}) {
    CHECK(worst_verdict({{.verdict = worse}, inconclusive.report}) == worse);
  }
}

TEST_CASE("JUnit counts failures and errors apart, and users' text is never markup") {
  const std::string xml = junit_xml({stopped(Verdict::kRefused, "refused"),
                                     stopped(Verdict::kFailed, "verified"),
                                     {"--seed 1", "verified", "", 0.5, mismatch_with("<b>&\"\x01\xff]]>")}});
  CHECK(has(xml, R"(tests="3" failures="1" errors="1" time="0.500000")"));
  CHECK(has(xml, R"(name="&lt;b&gt;&amp;&quot;\x01\xff]]&gt; --seed 1")"));
  CHECK(has(xml, R"(<failure type="mismatch" message="mismatch, but expected verified">)"));
  CHECK(has(xml, "cause: it is divided twice"));
  CHECK_FALSE(has(xml, "<b>"));
  CHECK(xml.find_first_of("\x01\xff") == std::string::npos);
}

TEST_CASE("JUnit has the trail and the fix") {
  const std::string xml = junit_xml({{"", "verified", "", 0, fixed_mismatch_with("<x>")}});
  CHECK(has(xml, "trail:\n  line 2: &lt;x&gt;\n"));
  CHECK(has(xml, "\nfix:\n"));
  CHECK(has(xml, " 2 +   - y: &lt;x&gt;  #"));
}

TEST_CASE("annotations point at the cause, and users' text starts no command of its own") {
  TestResult result = {"--ranks 2", "verified", "", 0, mismatch_with("a,b:%.yaml")};
  result.report.diagnostics.clear();
  result.report.cause->message = "100%\n::error::x";
  CHECK(github_annotations(result) ==
        "::error file=a%2Cb%3A%25.yaml,line=2,col=8,title=spmdrun%3A mismatch with --ranks 2::100%25\\n::error::x\n");
  result.expected_verdict = "mismatch";
  CHECK(github_annotations(result).empty());

  result = {"", "verified", "", 0, mismatch_with("p")};
  result.report.verdict = Verdict::kVerified;
  CHECK(github_annotations(result) == "::warning file=p,line=2,col=8,title=spmdrun%3A redundant-sync::p%0Ahelp: p\n");
}

}  // namespace
}  // namespace spmdrun
