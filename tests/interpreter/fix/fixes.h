// Searches with a time limit that no machine reaches, so that its speed does not matter.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {

constexpr double kAmpleSeconds = 3000;

inline RunOptions searching(int max_edits = 1) { return {.fix_search = {kAmpleSeconds, max_edits}}; }

// The steps are inside a per_rank block, and each line of `steps` has its dash.
inline std::string per_rank_program(const std::string& head, const std::vector<std::string>& steps,
                                    const std::string& tail = "outputs: [y]") {
  std::string text = head + "\nsteps:\n  - per_rank:\n";
  for (const std::string& step : steps) text += "      " + step + "\n";
  return text + tail + "\n";
}

inline const Diagnostic& error_of_mismatch(const Report& report) {
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "mismatch");
  return *report.first_error();
}

// The program with its proven fix, which has to verify.
inline std::string mended(const std::string& program, const RunOptions& options = searching()) {
  const Report report = run_text(program, options);
  const Diagnostic& error = error_of_mismatch(report);
  INFO(text_of(report));
  REQUIRE(error.fix_check == FixCheck::kVerifies);
  std::string text = with_fix(report, error);
  const Report again = run_text(text, {.overrides = options.overrides});
  INFO(text, text_of(again));
  CHECK(verdict_of(again) == "verified");
  CHECK(again.diagnostics.empty());
  return text;
}

inline std::string replaced(std::string text, const std::string& old, const std::string& with) {
  REQUIRE(text.find(old) != std::string::npos);
  return text.replace(text.find(old), old.size(), with);
}

// Checks that the fix replaces `wrong` by `right`, and changes nothing else.
inline void check_fix(const std::string& program, const std::string& wrong, const std::string& right) {
  CHECK(mended(program) == replaced(program, wrong, right));
}

// The error's notes, each on a line.
inline std::string notes_of(const Report& report) {
  std::string notes;
  for (const Label& label : error_of_mismatch(report).causes) notes += label.span.exists() ? "" : label.text + "\n";
  return notes;
}

}  // namespace spmdrun::testing
