#include <doctest/doctest.h>

#include "interpreter/api/edit_file.h"
#include "interpreter/frontend/syntax/text.h"
#include "tests/common/programs.h"
#include "tests/common/samples.h"

namespace spmdrun::testing {
namespace {

FixedProgram fixed_by_compiling(const std::string& text) {
  return fix_program({"test.yaml", text}, {}, {.fix_search = {.seconds = 0}});
}

TEST_CASE("fixes are made one after another, from the text's errors to the placements'") {
  const FixedProgram fixed = fixed_by_compiling(
      "mesh: 2\ninputs:\n  term: {shape: [4], placment: partial}\nsteps:\n  - y: relu(trem) * term\noutputs: [y]\n");
  CHECK(fixed.text ==
        "mesh: 2\ninputs:\n  term: {shape: [4], placement: partial}\nsteps:\n  - y: relu(all_reduce(term)) * term\n"
        "  - y: all_reduce(y)\noutputs: [y]\n");
  CHECK(verdict_of(fixed.report) == "verified");
  REQUIRE(fixed.fixes.size() == 4);
  CHECK(fixed.fixes[1].sources.text(fixed.fixes[1].error.span) == "trem");
}

TEST_CASE("a budget is never raised, and a program with no fix is left as it is") {
  for (const auto& [program, verdict] : std::vector<std::pair<std::string, std::string>>{
           {kRight, "verified"}, {kRight + "budget: {bytes: 1}\n", "mismatch"}, {"", "refused"}}) {
    const FixedProgram fixed = fixed_by_compiling(program);
    CHECK(fixed.text == program);
    CHECK(fixed.fixes.empty());
    CHECK(verdict_of(fixed.report) == verdict);
  }
  CHECK(codes_of(fix_program({"no/such/file.yaml"}).report) == Texts{"unreadable-file"});
}

TEST_CASE("the rounds of fixes come to an end") {
  std::string program = "mesh: 2\ninputs:\n  weight: {shape: [2]}\nsteps:\n";
  for (int i = 0; i < 52; ++i) program += "  - y: wieght\n";
  const FixedProgram fixed = fixed_by_compiling(program + "outputs: [y]\n");
  CHECK(fixed.fixes.size() == 50);
  CHECK(fixed.report.diagnostics.size() == 2);
}

// Replaces "old" by two lines.
std::string edited_bytes(const std::string& bytes) {
  const auto at = static_cast<uint32_t>(syntax::normalize_text(bytes).find("old"));
  return edit_file(bytes, {{{0, at, at + 3}, "é\nnew"}});
}

template <class Character>
std::string bytes_in_order(std::basic_string_view<Character> text, bool is_big_endian) {
  std::string bytes;
  for (const Character unit : text) {
    for (size_t i = 0; i < sizeof unit; ++i) {
      bytes += static_cast<char>(unit >> (8 * (is_big_endian ? sizeof unit - 1 - i : i)));
    }
  }
  return bytes;
}

TEST_CASE("an edit keeps every other byte of a file, and takes its encoding and line ends") {
  CHECK(edited_bytes("old") == "é\nnew");
  CHECK(edited_bytes("\ufeffold\r\n") == "\ufeffé\r\nnew\r\n");
  CHECK(edited_bytes("a\r\n\r\nb\n\ufeff重 old\r\nc") == "a\r\n\r\nb\n\ufeff重 é\r\nnew\r\nc");
  CHECK(edited_bytes("a\rold\r") == "a\ré\rnew\r");
  CHECK(edited_bytes("# \xe9 \xe2\x82 \xed\xa0\x80\nold # \xf0\x9f") ==
        "# \xe9 \xe2\x82 \xed\xa0\x80\né\nnew # \xf0\x9f");
  for (const bool big : {false, true}) {
    CHECK(edited_bytes(bytes_in_order<char16_t>(u"\ufeff\U0001f600\r\nold!", big)) ==
          bytes_in_order<char16_t>(u"\ufeff\U0001f600\r\né\r\nnew!", big));
    CHECK(edited_bytes(bytes_in_order<char32_t>(U"\ufeff重\nold", big)) ==
          bytes_in_order<char32_t>(U"\ufeff重\né\nnew", big));
  }
}

TEST_CASE("an edit that would change what is beside it is refused") {
  // The new "\n" would join the "\r" before it.
  CHECK_THROWS_AS(edit_file("a\nb\rc", {{{0, 4, 4}, "\n"}}), Refusal);
}

}  // namespace
}  // namespace spmdrun::testing
