#include "interpreter/report/suite.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "interpreter/report/junit.h"
#include "interpreter/report/log_commands.h"
#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

std::string findings(const Report& report, const TextStyle& style) {
  const ReportText text = report_text(report, style);
  return text.outputs + text.diagnostics + text.cause;
}

// The built-in library has no file in the user's repository.
Span span_in_user_code(const Diagnostic& diagnostic, const Sources& sources) {
  if (sources.is_user_code(diagnostic.span)) return diagnostic.span;
  const auto cause =
      std::ranges::find_if(diagnostic.causes, [&](const Label& each) { return sources.is_user_code(each.span); });
  return cause == diagnostic.causes.end() ? Span() : cause->span;
}

std::string annotation(const TestResult& result, const std::string& heading, const Diagnostic& diagnostic) {
  const auto property = [](std::string_view text) {
    return replaced(visible(text), {{'%', "%25"}, {':', "%3A"}, {',', "%2C"}});
  };
  const Sources& sources = result.report.sources;
  const Span span = span_in_user_code(diagnostic, sources);
  std::string text = fmt::format("::{} file={}", diagnostic.severity == Diagnostic::kError ? "error" : "warning",
                                 property(span.source > 0 ? sources.name(span.source) : result.report.program));
  if (const Position at = sources.position(span); at.line > 0) {
    text += fmt::format(",line={},col={}", at.line, at.column);
  }
  std::string message = clipped(diagnostic.message, 1000);
  if (!diagnostic.help.empty()) message += "\nhelp: " + clipped(diagnostic.help, 1000);
  const std::string title = "spmdrun: " + heading + (result.options.empty() ? "" : " with " + result.options);
  text += fmt::format(",title={}::{}\n", property(title), replaced(message, {{'%', "%25"}, {'\n', "%0A"}}));
  return escape_inline_commands(text, "\\x5b");
}

}  // namespace

std::string TestResult::name() const { return options.empty() ? report.program : report.program + " " + options; }

bool TestResult::needs_a_run() const {
  if (!planned || report.verdict != Verdict::kChecked) return false;
  if (expected_verdict == "inconclusive") return true;
  const auto expects = [&](ErrorCode code) { return name_of(code) == expected_error; };
  if (expected_verdict == "mismatch") return !expects(ErrorCode::kOverBudget);
  return expected_verdict == "refused" &&
         (expects(ErrorCode::kIndexOutOfRange) || expects(ErrorCode::kBadArithmetic) || expects(ErrorCode::kTooBig));
}

std::string TestResult::shortfall() const {
  if (needs_a_run() || (planned && report.verdict == Verdict::kChecked && expected_verdict == "verified")) return "";
  if (name_of(report.verdict) != expected_verdict) {
    return fmt::format("{}, but expected {}", name_of(report.verdict), expected_verdict);
  }
  // Such a refusal says nothing about the program.
  const Diagnostic* error = report.first_error();
  if (error != nullptr && (error->code == ErrorCode::kWrongLaunch || error->code == ErrorCode::kProcessesDiffer))
    return "the launch is wrong";
  const bool pinned = std::ranges::any_of(report.diagnostics, [&](const Diagnostic& each) {
    return each.severity == Diagnostic::kError && name_of(each.code) == expected_error;
  });
  if (expected_error.empty() || pinned) return "";
  return fmt::format("{} with {}, but expected the error {}", expected_verdict,
                     error != nullptr ? name_of(error->code) : "no error", expected_error);
}

std::string test_text(const TestResult& result, const TextStyle& style) {
  constexpr int kIndent = 8;
  const std::string name = visible(result.name());
  const Report& report = result.report;
  if (!result.passed()) {
    const std::string line =
        fmt::format("{}  {}: {}\n\n", style.paint(Ink::kRed, "FAIL"), name, visible(result.shortfall()));
    return wrapped(line, style.width, kIndent) + findings(report, style);
  }
  std::string note;
  if (result.needs_a_run()) {
    note = fmt::format(" (planned; only a run can tell whether its verdict is {})", result.expected_verdict);
  } else if (exit_status(report.verdict) != 0) {
    note = fmt::format(" ({}, as expected)", name_of(report.verdict));
  } else if (!report.diagnostics.empty()) {
    note = fmt::format(" ({})", counted(static_cast<int64_t>(report.diagnostics.size()), "warning"));
  }
  return wrapped(fmt::format("{}    {}{}\n", style.paint(Ink::kGreen, "ok"), name, note), style.width, kIndent);
}

std::string github_annotations(const TestResult& result) {
  const Report& report = result.report;
  if (result.passed() && exit_status(report.verdict) != 0) return "";
  std::string text;
  for (const Diagnostic& diagnostic : report.diagnostics)
    text += annotation(result, name_of(diagnostic.code), diagnostic);
  if (result.passed() || report.first_error() != nullptr) return text;
  if (const std::optional<Cause>& cause = report.cause) {
    return text +
           annotation(result, std::string(name_of(report.verdict)), {.message = cause->message, .span = cause->span});
  }
  return text + annotation(result, "unexpected verdict", {.message = result.shortfall()});
}

std::string junit_xml(const std::vector<TestResult>& results) {
  std::vector<JunitCase> cases;
  for (const TestResult& result : results) {
    const Report& report = result.report;
    cases.push_back({result.name(), report.program, result.seconds});
    if (result.passed()) continue;
    cases.back().failure = {.is_error = report.verdict == Verdict::kFailed,
                            .type = std::string(name_of(report.verdict)),
                            .message = result.shortfall(),
                            .text = findings(report, {})};
  }
  return junit_document(cases);
}

Verdict suite_verdict(const std::vector<TestResult>& results) {
  Verdict verdict = !results.empty() && results[0].planned ? Verdict::kChecked : Verdict::kVerified;
  for (const TestResult& result : results) {
    if (result.passed()) continue;
    const Verdict own = result.report.verdict;
    if (own != Verdict::kFailed && own != Verdict::kInconclusive) return Verdict::kMismatch;
    verdict = std::max(verdict, own);
  }
  return verdict;
}

}  // namespace spmdrun
