#include "interpreter/cli/fix.h"

#include <doctest/doctest.h>

#include <filesystem>

#include "tests/common/samples.h"
#include "tests/common/scratch.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("a program that has changed or gone since it was read is not replaced") {
  const Scratch scratch;
  const std::string path = scratch.write("p.yaml", kMisspelt);
  const FixedProgram fixed = fix_program({path});
  scratch.write("p.yaml", kMisspelt + "\n");
  CHECK_THROWS_AS(replace_program(path, fixed), Refusal);
  CHECK(scratch.read("p.yaml") == kMisspelt + "\n");
  std::filesystem::remove(path);
  CHECK_THROWS_AS(replace_program(path, fixed), Refusal);
  CHECK(scratch.names().empty());

  scratch.write("p.yaml", kMisspelt);
  replace_program(path, fixed);
  CHECK(has(scratch.read("p.yaml"), "y: weight + 1"));
}

}  // namespace
}  // namespace spmdrun::testing
