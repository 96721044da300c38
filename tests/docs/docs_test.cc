#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "interpreter/report/explain/explanations.h"
#include "tests/common/programs.h"
#include "tools/docs/operations_page.h"

namespace spmdrun::testing {
namespace {

std::string contents(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST_CASE("an explanation's wrong program draws its code, and its right one verifies quietly") {
  int with_programs = 0;
  for (const ErrorCode code : kErrorCodes) {
    INFO(name_of(code));
    const Explanation explanation = explanation_of(code);
    CHECK_FALSE(explanation.text.empty());
    if (explanation.wrong.empty()) continue;
    ++with_programs;
    const Report wrong = run_text(explanation.wrong);
    const Report right = run_text(explanation.right);
    INFO(text_of(wrong), text_of(right));
    REQUIRE_FALSE(wrong.diagnostics.empty());
    CHECK(name_of(wrong.diagnostics[0].code) == name_of(code));
    CHECK(verdict_of(right) == "verified");
    CHECK(right.diagnostics.empty());
  }
  CHECK(with_programs > 50);
}

TEST_CASE("the page of errors has no entry for a code that the registry lacks") {
  size_t entries = 0;
  const std::string_view page = errors_page();
  for (size_t at = page.find("\n### "); at != std::string_view::npos; at = page.find("\n### ", at + 1)) ++entries;
  CHECK(entries == kErrorCodes.size());
}

TEST_CASE("the page of operations is what the registry gives") {
  CHECK(contents("docs/operations.md") == operations_page());
}

TEST_CASE("each whole program in the manual does what it says") {
  std::vector<std::filesystem::path> pages = {"README.md"};
  for (const auto& entry : std::filesystem::directory_iterator("docs")) pages.push_back(entry.path());
  int programs = 0;
  for (const std::filesystem::path& path : pages) {
    const std::string page = contents(path);
    for (size_t at = page.find("```yaml\n"); at != std::string::npos; at = page.find("```yaml\n", at + 1)) {
      const std::string block = page.substr(at + 7, page.find("```", at + 7) - at - 7);
      if (block.find("\nmesh:") == std::string::npos || block.find("file:") != std::string::npos) continue;
      if (block.find("\nsteps:") == std::string::npos && block.find("\nreference:") != std::string::npos)
        continue;  // an exercise, which manual_test.py grades
      const Report report = run_text(block);
      INFO(path.string(), block, text_of(report));
      const bool expects_otherwise = block.find("\nexpect_verdict: ") != std::string::npos;
      CHECK((expects_otherwise ? block.find("\nexpect_verdict: " + verdict_of(report)) != std::string::npos
                               : verdict_of(report) == "verified"));
      ++programs;
    }
  }
  CHECK(programs >= 5);
}

}  // namespace
}  // namespace spmdrun::testing
