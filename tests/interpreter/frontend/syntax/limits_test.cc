#include <doctest/doctest.h>

#include "tests/interpreter/frontend/syntax/support.h"

namespace spmdrun::syntax {
namespace {

constexpr const char* kSmallProgram = "mesh: 2\nsteps:\n  - y: ";

std::string nested(std::string_view opening, size_t depth, std::string_view closing) {
  return repeated(opening, depth) + "1" + repeated(closing, depth);
}

std::string mesh_with_axes(int count) {
  std::string text = "mesh:\n";
  for (int axis = 0; axis < count; ++axis) text += "  a" + std::to_string(axis) + ": 1\n";
  return text;
}

// Each line names the one before it `width` times.
std::string aliases(int levels, int width) {
  std::string text = "x-0: &a0 [1]\n";
  for (int level = 1; level <= levels; ++level) {
    const std::string number = std::to_string(level);
    text += "x-" + number + ": &a" + number;
    text += " [" + repeated("*a" + std::to_string(level - 1) + ", ", width) + "]\n";
  }
  return text;
}

TEST_CASE("what is just within a limit is read") {
  const std::vector<std::string> programs = {
      "mesh: 2\nx-deep: " + nested("[", 63, "]"),
      "mesh: 2\n" + aliases(62, 1),
      "mesh: 2\n" + aliases(5, 10),
      kSmallProgram + nested("(", 64, ")"),
      kSmallProgram + nested("f(", 64, ")"),
      kSmallProgram + ("a" + repeated(" + a", 999)),
      kSmallProgram + ("f(" + repeated("a, ", 10000) + ")"),
      "mesh: 2\ninputs: {x: {data: " + nested("[", 8, "]") + "}}",
      "mesh: 2\n" + repeated("# [[[[\n", 1000) + "description: \"" + repeated("[", 1000) + "\"",
      "mesh: {a: 1024, b: 1024}",
      mesh_with_axes(31),
  };
  for (const std::string& program : programs) {
    INFO(program.substr(0, 80));
    CHECK(Reading(program).errors.empty());
  }
}

TEST_CASE("what is past a limit is refused") {
  check_mistakes("mesh: 2\n",
                 {
                     {"x-deep: " + nested("[", 64, "]"), "over-limit", "[", "64 deep"},
                     {"x-deep: " + nested("{a: ", 600, "}"), "over-limit", "{", "64 deep"},
                     {"x-deep:\n" + repeated("- ", 600), "over-limit", "-", "64 deep"},
                     {"x-deep:\n" + repeated("[", 1000000), "over-limit", "[", "64 deep"},
                     {aliases(63, 1), "over-limit", "*a62", "64 deep"},
                     {aliases(30, 10), "over-limit", "*a5", "aliases"},
                     {"x-a: &a " + repeated("a", 10000) + "\nx-b: [" + repeated("*a, ", 1000) + "]", "over-limit", "*a",
                      "aliases"},
                     {"inputs: {x: {data: " + nested("[", 9, "]") + "}}", "over-limit", "[1]", "8 dimensions"},
                 });
  check_mistakes(kSmallProgram, {
                                    {nested("(", 65, ")"), "over-limit", "1", "64 deep"},
                                    {repeated("f(", 100000), "over-limit", "f", "64 deep"},
                                    {repeated("-", 100000) + "a", "over-limit", "-", "64 deep"},
                                    {repeated("a ** ", 100000) + "a", "over-limit", "a", "64 deep"},
                                    {"a" + repeated(" + a", 1000), "over-limit", "a", "1000 operations"},
                                    {"a" + repeated("[0]", 100000), "over-limit", "]", "1000 operations"},
                                    {nested("(", 2, repeated(" + a", 600) + ")"), "over-limit", "a", "1000 operations"},
                                });
  check_mistakes("",
                 {
                     {"mesh: 1048577", "over-limit", "1048577", "1048576 ranks"},
                     {"mesh: {a: 4, b: 0x4000000000000000}", "over-limit", "{a: 4, b: 0x4000000000000000}", "ranks"},
                     {mesh_with_axes(32), "over-limit", "a31", "31 axes"},
                 });
}

TEST_CASE("a long program is read whole") {
  const Reading reading("mesh: 2\nsteps:\n" + repeated("  - y: relu(y @ w + b)\n", 50000) + "  - last: y\n");
  REQUIRE(reading.program.steps.size() == 50001);
  CHECK(reading.sources.position(reading.program.steps.back().span).line == 50003);
}

TEST_CASE("in a large program, an expression past a limit is refused before the steps are read") {
  const std::string start = "#" + repeated(" ", size_t{1} << 20) + "\n" + kSmallProgram + "x.t()\n  - z: ";
  check_mistakes(start, {
                            {nested("(", 65, ")"), "over-limit", "1", "64 deep"},
                            {nested("(", 64, ")"), "bad-expression", "x.t()", "x.T"},
                        });
}

TEST_CASE("a message quotes only the start of a long text") {
  const Reading reading("mesh: " + repeated("é", 100000));
  REQUIRE(reading.errors.size() == 1);
  CHECK(reading.errors[0].message.size() < 200);
}

}  // namespace
}  // namespace spmdrun::syntax
