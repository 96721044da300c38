// Edits keep the text valid, and change no more of it than they must.
#include <doctest/doctest.h>

#include <string>

#include "tests/interpreter/fix/fixes.h"

namespace spmdrun::testing {
namespace {

const std::string kHead = "mesh: 2\ninputs:\n  x: {shape: [12], placement: sharded(0)}";

TEST_CASE("a scalar in a flow list or map is quoted once it has a comma") {
  check_fix(kHead + "\nsteps: [{per_rank: [{y: max(x)}]}]\noutputs: [y]\n", "max(x)", "\"all_reduce(max(x), op=max)\"");
  check_fix(kHead + "\nsteps: [{per_rank: [{y: sum(x)}]}]\noutputs: [y]\n", "sum(x)", "all_reduce(sum(x))");
  check_fix(per_rank_program(kHead, {"- y, z: [all_reduce(max(x)), 1]"}), "all_reduce(max(x))",
            "\"all_reduce(max(x), op=max)\"");
}

TEST_CASE("a quoted, folded or commented scalar is edited in place") {
  check_fix(per_rank_program(kHead, {"- y: 'max(x)'  # the largest"}), "max(x)", "all_reduce(max(x), op=max)");
  check_fix(per_rank_program(kHead, {R"~(- y: "einsum(\"i,i->\", x, x)")~"}), R"(einsum(\"i,i->\", x, x))",
            R"(all_reduce(einsum(\"i,i->\", x, x)))");
  check_fix(per_rank_program(kHead, {"- y: all_reduce(", "    mean(x),", "    )"}), "mean(x),", "mean(x), op=avg");
  check_fix(per_rank_program(kHead, {"- y: >", "    tanh(sum(x", "    * x))"}), "sum(x\n          * x)",
            "all_reduce(sum(x\n          * x))");
}

TEST_CASE("brackets are added and dropped as precedence needs") {
  check_fix(per_rank_program(kHead, {"- y: (sum(x) + sum(x * x)) ** 3"}), "(sum(x) + sum(x * x))",
            "all_reduce(sum(x) + sum(x * x))");
  check_fix(per_rank_program("mesh: 4\ninputs:\n  x: {shape: [12], placement: sharded(0)}",
                             {"- y: all_reduce(mean(x)) * 0.25"}),
            "0.25", "(1 / size())");
}

TEST_CASE("a step is added to a flow list") {
  check_fix(
      "mesh: 2\ninputs:\n  w: {shape: [3], placement: varying}\nsteps: [{per_rank: [{y: tanh(w)}]}]\noutputs: [y]\n",
      "{y:", R"~({"w": "broadcast(w, root=0)"}, {y:)~");
}

TEST_CASE("a step that an alias repeats is edited once") {
  check_fix(per_rank_program(kHead, {"- &average", "  y: all_reduce(mean(x))", "- *average"}), "mean(x))",
            "mean(x), op=avg)");
}

}  // namespace
}  // namespace spmdrun::testing
