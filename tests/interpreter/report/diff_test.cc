#include "interpreter/report/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <sstream>

#include "tests/interpreter/report/samples.h"

namespace spmdrun {
namespace {

// Each edit replaces the first place that has its first text.
std::string shown(const std::string& program, const std::vector<std::pair<std::string, std::string>>& edits) {
  Sources sources;
  sources.add("p", program);
  Diagnostic error;
  for (const auto& [from, to] : edits) error.fix.push_back({span_of(sources, 0, from), to});
  std::string text;
  for (const DiffLine& line : fix_diff(error, sources)) {
    text += fmt::format("{}{}{}\n", line.number, static_cast<char>(line.sign), line.text);
  }
  return text;
}

TEST_CASE("a fix is shown as whole lines, and an insertion with the line before it") {
  const std::string program = "a\nb: 1\nc\nd\ne\nf";
  CHECK(shown(program, {{"1", "2"}}) == "2-b: 1\n2+b: 2\n");
  CHECK(shown(program, {{"b: 1\n", ""}}) == "2-b: 1\n");
  CHECK(shown(program, {{"a", "new\na"}}) == "1+new\n");
  CHECK(shown(program, {{"f", "f\nnew"}}) == "6 f\n7+new\n");
  CHECK(shown(program, {{"a", "A"}, {"c", "C"}}) == "1-a\n1+A\n2 b: 1\n3-c\n3+C\n");
  CHECK(shown(program, {{"a\n", ""}, {"e", "e\na"}}) == "1-a\n0.\n5 e\n5+a\n");
  CHECK(shown(program, {{"a", "a"}}).empty());
}

TEST_CASE("of a long line the diff shows the part that changes, and of many lines the first") {
  const std::string start = std::string(37, 'a') + "重";
  CHECK(shown(std::string(9000, 'a') + "重ü" + std::string(9000, 'c'), {{"ü", "é"}}) ==
        fmt::format("1-...{0}ü{1}...\n1+...{0}é{1}...\n", start, std::string(98, 'c')));
  const std::string many = shown("a\n", {{"a", "a" + std::string(5000, '\n')}});
  CHECK(std::ranges::count(many, '\n') == 24);
  CHECK(many.ends_with("\n0.\n"));
}

TEST_CASE("a fix outside the program has no diff") {
  Sources sources;
  sources.add("p", "a\n");
  sources.add("--set n", "007");
  CHECK(fix_diff({.fix = {{span_of(sources, 1, "007"), "7"}}}, sources).empty());
}

TEST_CASE("a patch has three lines of context, and marks a last line that has no end") {
  CHECK(unified_diff("p.yaml", "1\n2\n3\n4\n5\n6\n7\n8\n9\n10", "1\ntwo\n3\n4\n5\n6\n7\n8\n9\n10\n11") ==
        "--- a/p.yaml\n+++ b/p.yaml\n@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n"
        "@@ -7,4 +7,5 @@\n 7\n 8\n 9\n-10\n\\ No newline at end of file\n+10\n+11\n\\ No newline at end of file\n");
  CHECK(unified_diff("p", "", "a\r\n") == "--- a/p\n+++ b/p\n@@ -0,0 +1,1 @@\n+a\r\n");
  CHECK(unified_diff("p", "a\n", "a\n").empty());
  CHECK(unified_diff("my é", "a\n", "b\n").starts_with("--- a/my é\t\n"));
  CHECK(unified_diff("x\n\"", "a\n", "b\n").starts_with("--- \"a/x\\012\\042\"\n"));
}

// Of texts whose lines are one letter each.
std::string patched(const std::string& before, const std::string& patch) {
  std::string after;
  size_t done = 0;
  std::istringstream lines(patch);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("@@")) {
      const size_t begin = 2 * (std::max<size_t>(std::stoul(line.substr(4)), 1) - 1);
      after += before.substr(done, begin - done);
      done = begin;
    } else if (line.size() == 2) {
      if (line[0] != '-') after += line.substr(1) + "\n";
      if (line[0] == '+') continue;
      REQUIRE(before.at(done) == line[1]);
      done += 2;
    }
  }
  return after + before.substr(done);
}

TEST_CASE("a patch turns one text into the other, however much they differ") {
  std::mt19937 random(0);
  const auto text = [&](size_t lines) {
    std::string result;
    for (size_t i = 0; i < lines; ++i) result.append(1, "aaaaabc"[random() % 7]).append("\n");
    return result;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const std::string before = text(trial == 0 ? 3000 : random() % 30);
    const std::string after = text(trial == 0 ? 5000 : random() % 30);
    REQUIRE(patched(before, unified_diff("p", before, after)) == after);
  }
}

}  // namespace
}  // namespace spmdrun
