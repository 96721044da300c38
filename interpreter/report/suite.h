// The results of `spmdrun test`, for people, for GitHub Actions and as JUnit.
#pragma once

#include <string>
#include <vector>

#include "interpreter/report/plain_text.h"
#include "interpreter/report/report.h"

namespace spmdrun {

// One program under one choice from the sweeps.
struct TestResult {
  std::string options;  // as on a command line: "--ranks 3 --dtype bf16"
  std::string expected_verdict = "verified";
  std::string expected_error;
  double seconds = 0;
  Report report;
  bool planned = false;  // and not run

  std::string name() const;
  // How the report falls short of what the program expects, or "" if it passes.
  std::string shortfall() const;
  // Whether it was only planned, and expects a verdict that values alone can show.
  bool needs_a_run() const;
  bool passed() const { return shortfall().empty(); }
};

// A line, and under a failure what the report found.
std::string test_text(const TestResult& result, const TextStyle& style);
// Workflow commands that put a failure's errors, and a pass's warnings, beside their lines.
std::string github_annotations(const TestResult& result);
std::string junit_xml(const std::vector<TestResult>& results);

// Verified (for plans, checked) if all passed. Of the tests that did not, any that is neither failed nor inconclusive
// makes it a mismatch. Otherwise it is the worst of their verdicts.
Verdict suite_verdict(const std::vector<TestResult>& results);

}  // namespace spmdrun
