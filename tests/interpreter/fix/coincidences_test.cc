// Edits that verify, and still are not fixes. Each test first shows that its coincidence does verify.
#include <doctest/doctest.h>

#include <string>

#include "tests/interpreter/fix/fixes.h"

namespace spmdrun::testing {
namespace {

// The program with the search's fix, if there is one. That is not the program with `lucky` in place of `wrong`.
std::string rejects(const std::string& program, const std::string& wrong, const std::string& lucky) {
  const std::string coincidence = replaced(program, wrong, lucky);
  const Report verified = run_text(coincidence);
  INFO(text_of(verified));
  REQUIRE(verdict_of(verified) == "verified");
  const Report report = run_text(program, searching());
  std::string fixed = with_fix(report, error_of_mismatch(report));
  CHECK(fixed != coincidence);
  return fixed;
}

const std::string kVector = "mesh: 2\ninputs:\n  x: {shape: [12], placement: sharded(0)}";

TEST_CASE("a weight that starts at zero does not let an average pass for a sum") {
  const std::string fixed = mended(per_rank_program(R"(mesh: 2
inputs:
  x: {shape: [3, 12], placement: sharded(1)}
  w: {shape: [12, 2], init: zeros, placement: sharded(0)}
  b: {shape: [2], placement: replicated})",
                                                    {"- y: all_reduce(x @ w + b)"}));
  CHECK(verdict_of(run_text(replaced(fixed, "init: zeros, ", ""))) == "verified");
}

TEST_CASE("text that an alias shares with an input is not edited") {
  const Report report =
      run_text(per_rank_program("mesh: 4\ninputs:\n  g: {shape: [4, &n 3], placement: partial}",
                                {"- y: g", "- repeat: *n", "  steps:", "    - g: shift(g)", "    - y: y + g"}),
               searching());
  CHECK(with_fix(report, error_of_mismatch(report)).find("[4, &n 3]") != std::string::npos);
}

TEST_CASE("a gather is no fix for a mean of means, and elsewhere its traffic is stated") {
  const std::string head = "mesh: 2\ninputs:\n  x: {shape: [13], placement: sharded(0)}";
  const std::string means = per_rank_program(head + "\n  w: {shape: [1], placement: replicated}",
                                             {"- loss: mean(tanh(x * w))", "- y: all_reduce(grad(loss, w), op=avg)"});
  const std::string gathered = replaced(means, "tanh(x * w)", "all_gather(tanh(x * w), grad=adjoint)");
  REQUIRE(codes_of(run_text(gathered)).empty());
  CHECK(error_of_mismatch(run_text(means, searching())).fix.empty());
  CHECK(notes_of(run_text(per_rank_program(head, {"- y: var(x)"}), searching()))
            .find("raises the traffic from 0 B to 52 B") != std::string::npos);
}

TEST_CASE("an edit may not change a named value on one device, although a softmax would not notice") {
  check_fix(R"(mesh: 2
inputs:
  h: {shape: [3, 4], placement: replicated}
  w: {shape: [4, 8], placement: sharded(1)}
steps:
  - per_rank:
      - logits: h @ w
      - top: max(logits, dim=1, keepdim=true)
      - e: exp(logits - top)
      - y: assume(e / all_reduce(sum(e, dim=1, keepdim=true)), sharded(1))
outputs: [y]
)",
            "max(logits, dim=1, keepdim=true)", "all_reduce(max(logits, dim=1, keepdim=true), op=max)");
}

TEST_CASE("a value that is right is not made wrong to cancel a factor") {
  const std::string program = per_rank_program("mesh: 2\ninputs:\n  x: {shape: [8], placement: sharded(0)}",
                                               {"- total: all_reduce(sum(x))", "- y: tanh(total / shape(x, 0))"});
  CHECK(mended(program).find("- total: all_reduce(sum(x))\n") != std::string::npos);
}

TEST_CASE("a literal that may not be the number of ranks is left, or the other edit is named too") {
  const std::string head = "mesh: 2\ninputs:\n  x: {shape: [8], placement: sharded(0)}";
  check_fix(per_rank_program(head, {"- m: 0", "- repeat: 2", "  as: i", "  steps:", "    - m: m + mean(x + i) / 2",
                                    "- y: all_reduce(m)"}),
            "all_reduce(m)", "all_reduce(m, op=avg)");
  const Report report = run_text(per_rank_program(head, {"- m: mean(x) / 2", "- y: all_reduce(m)"}), searching());
  CHECK(with_fix(report, error_of_mismatch(report)).find("mean(x) / size()") != std::string::npos);
  CHECK(notes_of(report).find("on line 7, give this all_reduce `op=avg`") != std::string::npos);
}

TEST_CASE("a literal that the ranks' result does not depend on is no typed size") {
  check_fix(per_rank_program("mesh: 2\ninputs:\n  g: {data: [1, 2, 3, 400], placement: sharded(0)}",
                             {"- ok: all_reduce(all(abs(g) < 100), op=max)", "- y: where(ok, 1024.0, 1024.0 / 2)"}),
            "op=max", "op=min");
}

TEST_CASE("another name may not leave a collective unused") {
  // `part * part` would verify too.
  const Report report = run_text(R"(mesh: 4
inputs:
  x: {shape: [8], placement: sharded(0)}
steps:
  - per_rank:
      - part: tanh(x)
      - passed: shift(part) + 0 * shift(x)
      - y: assume(part * passed, sharded(0))
outputs: [y]
)",
                                 searching());
  const Diagnostic& error = error_of_mismatch(report);
  REQUIRE(error.fix_check == FixCheck::kVerifies);
  CHECK(with_fix(report, error).find("part * passed") != std::string::npos);
}

TEST_CASE("an edit may not change one device's result") {
  const std::string program = per_rank_program(
      kVector, {"- other: tanh(x)", "- shares: softmax(x)", "- y: assume(shares + other, sharded(0))"});
  CHECK(rejects(program, "shares + other", "other + other") == program);
}

TEST_CASE("an edit may not change an output's placement") {
  const std::string summed = per_rank_program(kVector, {"- y: all_reduce(x)"});
  CHECK(rejects(summed, "all_reduce(x)", "x") == replaced(summed, "all_reduce(x)", "all_gather(x)"));
}

TEST_CASE("an edit may not be right only because two axes have one size") {
  const std::string program =
      per_rank_program("mesh: {a: 2, b: 2}\ninputs:\n  x: {shape: [12], placement: {b: sharded(0)}}",
                       {"- y: all_reduce(mean(x), axis=b) / size()"});
  CHECK(rejects(program, "size()", "size(a)") == replaced(program, "size()", "size(b)"));
}

TEST_CASE("an edit may not be right only on this number of ranks") {
  const std::string program = per_rank_program("mesh: 4\ninputs:\n  x: {shape: [12], placement: sharded(0)}",
                                               {"- y: broadcast(select(x, 0, -1), root=0)"});
  CHECK(rejects(program, "root=0", "root=3") == replaced(program, "root=0", "root=size() - 1"));
}

TEST_CASE("an edit may not be right only for this seed") {
  // It looks for a seed with which rank 0 has the largest entry, but not with the next. `pieces` fix the mesh.
  const std::string head =
      "inputs:\n  x: {pieces: [[0], [0]], placement: sharded(0)}\n  v: {shape: [2], placement: sharded(0)}\nmesh: 2";
  for (int seed = 0;; ++seed) {
    REQUIRE(seed < 40);
    const auto with_seed = [&](int number, const std::string& root) {
      return per_rank_program(head + "\nseed: " + std::to_string(number),
                              {"- y: broadcast(max(v + x), root=" + root + ")"});
    };
    if (verdict_of(run_text(with_seed(seed, "0"))) != "verified" ||
        verdict_of(run_text(with_seed(seed + 1, "0"))) == "verified")
      continue;
    const std::string program = with_seed(seed, "1");
    CHECK(rejects(program, "root=1", "root=0").find("root=0") == std::string::npos);
    break;
  }
}

TEST_CASE("an edit may not be right only for the values that are written out") {
  const std::string program = per_rank_program("mesh: 2\ninputs:\n  x: {data: [1, 2, 3, 4], placement: sharded(0)}",
                                               {"- y: broadcast(min(x), root=1)"});
  CHECK(rejects(program, "root=1", "root=0").find("root=0") == std::string::npos);
}

TEST_CASE("an edit may not be right only because two params are equal") {
  const std::string program =
      per_rank_program("mesh: 2\nparams: {D: 13, B: 13}\ninputs:\n  x: {shape: [B, D], placement: sharded(0)}",
                       {"- rows: shape(x, 0)", "- y: all_reduce(sum(x * x)) / rows"});
  CHECK(rejects(program, "/ rows", "/ D") == replaced(program, "/ rows", "/ B"));
}

TEST_CASE("a literal beside size() is not a typed size") {
  const std::string program =
      "mesh: 2\nparams: {N: (7 + size() - 1) // size() * size()}\ninputs:\n  x: {shape: [7], placement: replicated}\n"
      "steps:\n  - y: logsumexp(all_gather(shard(pad(x, 0, 0, N - 7))))\noutputs: [y]\n";
  CHECK(rejects(program, "- 1", "- (size() - 1)") == program);
}

TEST_CASE("a claim that is not compared with one device is not mended by making its replicas equal") {
  const std::string program = per_rank_program(kVector, {"- y: all_reduce(sum(x))", "- z: assume(max(x), replicated)"},
                                               "reference:\n  - y: sum(x)\noutputs: [y]");
  CHECK(rejects(program, "max(x)", "all_reduce(max(x))") == program);
}

TEST_CASE("an edit may not draw a warning") {
  const std::string program = per_rank_program(kVector, {"- y: all_reduce(sum(x))", "- y: all_reduce(y)"});
  CHECK(rejects(program, "all_reduce(y)", "all_reduce(y, op=avg)") ==
        replaced(program, "      - y: all_reduce(y)\n", ""));
}

TEST_CASE("an edit may not have every rank do all the work") {
  const std::string program =
      "mesh: 2\ninputs:\n  x: {shape: [3, 4], placement: replicated}\n  w: {shape: [4, 12], placement: replicated}\n"
      "steps:\n  - own: shard(w, dim=1)\n  - per_rank:\n      - y: assume(softmax(x @ own), sharded(1))\noutputs: "
      "[y]\n";
  CHECK(rejects(program, "shard(w, dim=1)\n  - per_rank:\n      - y: assume(softmax(x @ own)",
                "w\n  - per_rank:\n      - y: assume(shard(softmax(x @ own), dim=1)") == program);
}

TEST_CASE("an edit may not leave a shard unused") {
  const std::string program = per_rank_program("mesh: 2\ninputs:\n  w: {shape: [12], placement: replicated}",
                                               {"- own: shard(w)", "- y: max(own)"});
  CHECK(rejects(program, "max(own)", "max(w)") == replaced(program, "max(own)", "all_reduce(max(own), op=max)"));
}

TEST_CASE("a wrong formula is not mended by a factor that happens to meet the expectation") {
  const std::string program = per_rank_program("mesh: 2\ninputs:\n  x: {data: [1, 5], placement: sharded(0)}",
                                               {"- y: all_reduce(sum(x))"}, "expect:\n  y: {data: 3}");
  CHECK(rejects(program, "sum(x))", "sum(x), op=avg)") == program);
}

TEST_CASE("a reference of the program's own is never edited") {
  const std::string program = per_rank_program(kVector, {"- y: all_reduce(sum(x))"},
                                               "reference:\n  - other: sum(x)\n  - z: max(x)\n  - y: z\noutputs: [y]");
  CHECK(rejects(program, "y: z", "y: other") == program);
}

TEST_CASE("an edit has to meet the budget, but only on the program's own mesh") {
  const std::string program = per_rank_program(kVector, {"- y: sum(x)"});
  CHECK(error_of_mismatch(run_text(program + "budget: {collectives: 0}\n", searching())).fix_check == FixCheck::kNone);
  check_fix(program + "budget: {bytes: 8}\n", "sum(x)", "all_reduce(sum(x))");
}

TEST_CASE("a mesh that would by itself break the program is not asked for") {
  const auto note_for = [](const std::string& program) { return notes_of(run_text(program, searching())); };
  CHECK(note_for(per_rank_program("mesh: 2\ninputs:\n  x: {pieces: [[1], [5]], placement: partial}",
                                  {"- y: all_reduce(x, op=avg)"})) ==
        "this fix was checked: the edited program verifies on 2 ranks\n");
  CHECK(note_for(per_rank_program(kVector, {"- y: all_reduce(max(x))"},
                                  "reference:\n  - y: mean(max(reshape(x, [2, -1]), dim=1))\noutputs: [y]")) ==
        "this fix was checked: the edited program verifies on 2 ranks, and with another seed. The edited program does "
        "not verify on 3 ranks, "
        "perhaps because a size is written as a literal\n");
  // Three ranks would leave a remainder.
  CHECK(note_for(per_rank_program("mesh: 2\ninputs:\n  w: {shape: [8], placement: replicated}",
                                  {"- n: 8 // size()", "- y: all_reduce(sum(narrow(w, 0, rank() * n, n)), op=avg)"})) ==
        "this fix was checked: the edited program verifies on 2 and 4 ranks, and with another seed\n");
}

}  // namespace
}  // namespace spmdrun::testing
