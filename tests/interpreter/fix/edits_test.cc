// Each kind of edit.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/interpreter/fix/fixes.h"

namespace spmdrun::testing {
namespace {

const std::string kRows =
    "mesh: 4\ninputs:\n  x: {shape: [12, 3], placement: sharded(0)}\n  w: {shape: [3], placement: replicated}";
const std::string kGrid =
    "mesh: {dp: 2, tp: 2}\ninputs:\n  x: {shape: [12, 12], placement: {dp: sharded(0), tp: sharded(1)}}\n"
    "  w: {shape: [12], placement: {tp: sharded(0)}}";
const std::string kTerms = "mesh: 4\ninputs:\n  g: {shape: [3], placement: partial}";

TEST_CASE("a collective's op is changed") {
  check_fix(per_rank_program(kRows, {"- y: all_reduce(mean(x))"}), "mean(x))", "mean(x), op=avg)");
  check_fix(per_rank_program(kRows, {"- y: all_reduce(sum(x), op=avg)"}), ", op=avg", "");
  check_fix(per_rank_program(kRows, {"- y: all_reduce(max(x), op=min)"}), "op=min", "op=max");
}

TEST_CASE("a collective's axes are changed") {
  check_fix(per_rank_program(kGrid, {"- y: all_reduce(sum(x), axis=dp)"}), ", axis=dp", "");
  check_fix(per_rank_program(kGrid, {"- y: all_reduce(sum(w))"}), "sum(w))", "sum(w), axis=tp)");
}

TEST_CASE("an axis is changed throughout a step") {
  check_fix(per_rank_program(kGrid, {"- y: all_reduce(mean(w), axis=dp) / size(dp)"}), "axis=dp) / size(dp)",
            "axis=tp) / size(tp)");
}

TEST_CASE("the size and the rank of another axis are taken") {
  check_fix(per_rank_program(kGrid, {"- y: all_reduce(mean(x)) / size(dp)"}), "size(dp)", "size()");
  check_fix(per_rank_program(
                kGrid, {"- at: rank(dp) * shape(w, 0) + arange(shape(w, 0))", "- y: all_reduce(sum(w * at), axis=tp)"}),
            "rank(dp)", "rank(tp)");
}

TEST_CASE("a root, a ring's direction and a dimension are changed") {
  check_fix(per_rank_program(kRows, {"- first: select(x, 0, 0)", "- y: broadcast(first, root=1)"}), "root=1", "root=0");
  check_fix(per_rank_program(kRows, {"- last: select(x, 0, -1)", "- y: broadcast(last, root=0)"}), "root=0",
            "root=size() - 1");
  check_fix(per_rank_program(kRows, {"- n: shape(x, 0)", "- y: 0", "- repeat: size()", "  as: hop",
                                     "  steps:", "    - at: (rank() + hop) % size() * n + arange(n)",
                                     "    - y: y + sum(sum(x, dim=1) * at)", "    - x: shift(x)"}),
            "shift(x)", "shift(x, by=-1)");
  check_fix(per_rank_program(kRows, {"- y: all_gather(2 * x, dim=1)"}), "dim=1", "dim=0");
}

TEST_CASE("a claim's dimension is changed, where no output has that placement") {
  check_fix(per_rank_program(kRows, {"- t: transpose(x)", "- u: assume(t, sharded(0))", "- y: all_gather(u)"}),
            "assume(t, sharded(0))", "assume(t, sharded(1))");
}

TEST_CASE("a ring passes on a further name") {
  check_fix(per_rank_program(
                kRows, {"- k, v, y: [x, tanh(x), 0]", "- repeat: size()", "  steps:", "    - y: y + x * sum(k * v)",
                        "    - k: shift(k, by=-1)", "- y: assume(y, sharded(0))"}),
            "by=-1)", "by=-1)\n          - v: shift(v, by=-1)");
}

TEST_CASE("the shift in a softmax is mended with a maximum, although a sum would verify too") {
  check_fix(per_rank_program(kRows, {"- top: detach(max(x))", "- e: exp(x - top)",
                                     "- y: assume(e / all_reduce(sum(e)), sharded(0))"}),
            "max(x)", "all_reduce(max(x), op=max)");
}

TEST_CASE("a fix for one rank holds for several") {
  check_fix(per_rank_program(
                "mesh: 1" + kRows.substr(kRows.find('\n')),
                {"- loss: tanh(all_reduce(mean(x @ w), op=avg, grad=none))", "- y: all_reduce(grad(loss, w), op=avg)"}),
            "grad=none", "grad=adjoint");
}

TEST_CASE("a gradient rule is changed, however far back it stands") {
  check_fix(per_rank_program(kRows, {"- centre: all_reduce(mean(x @ w), op=avg, grad=none)", "- h: x @ w - centre",
                                     "- h: tanh(h)", "- loss: mean(h)", "- y: all_reduce(grad(loss, w), op=avg)"}),
            "grad=none", "grad=adjoint");
}

TEST_CASE("an option that is handed to a function is changed") {
  check_fix(per_rank_program(kRows + "\nfunctions:\n  combine(v, how):\n    - return: all_reduce(v, op=how)",
                             {"- y: combine(sum(x), sum) + combine(max(x), min)"}),
            "min)", "max)");
}

TEST_CASE("a collective is added where the value is made, with the options that it needs") {
  check_fix(per_rank_program(kRows, {"- top: max(abs(x))", "- y: assume(x / top, sharded(0))"}), "max(abs(x))",
            "all_reduce(max(abs(x)), op=max)");
  check_fix(per_rank_program(kGrid, {"- y: assume(tanh(x @ w), dp=sharded(0), tp=replicated)"}), "x @ w",
            "all_reduce(x @ w, axis=tp)");
  check_fix(per_rank_program(kRows, {"- h: x @ w", "- y: all_reduce(grad(mean(tanh(h - mean(h))), w), op=avg)"}),
            "mean(h)", "all_reduce(mean(h), op=avg, grad=adjoint)");
  check_fix(per_rank_program(kRows, {"- y: w - grad(mean(tanh(x @ w)), w)"}), "grad(mean(tanh(x @ w)), w)",
            "all_reduce(grad(mean(tanh(x @ w)), w), op=avg)");
  check_fix(per_rank_program(kRows, {"- y: var(x @ w)"}), "x @ w", "all_gather(x @ w)");
}

TEST_CASE("a step is added for a name that no expression stands for") {
  check_fix(
      per_rank_program(kRows + "\nfunctions:\n  both(v):\n    - return: sum(v), v * v",
                       {"- y, z: both(x)", "- a, b: both(w)", "- z: assume(z, sharded(0))"}, "outputs: [y, z, a]"),
      "both(x)\n", "both(x)\n      - y: all_reduce(y)\n");
}

TEST_CASE("sync_grad is added") {
  const std::string head =
      "mesh: 2\ninputs:\n  x: {shape: [4], placement: replicated}\n  w: {shape: [4, 6], placement: sharded(1)}";
  check_fix(per_rank_program(head, {"- h: x @ w", "- y, dw: grad(sum(tanh(h)), x, w)"}), "x @ w", "sync_grad(x) @ w");
}

TEST_CASE("varying inputs are broadcast, in a block of their own if a loop comes first") {
  const std::string program =
      "mesh: 2\ninputs:\n  a: {shape: [3], placement: varying}\n  b: {shape: [3], placement: varying}\n"
      "steps:\n  - repeat: 3\n    steps:\n      - per_rank:\n          - a: tanh(a + b)\noutputs: [a]\n";
  check_fix(program, "  - repeat", "  - per_rank:\n      - a, b: broadcast(a, b, root=0)\n  - repeat");
}

TEST_CASE("a collective is removed, and so is a step that then does nothing") {
  check_fix(per_rank_program(kTerms, {"- y: all_reduce(g)", "- y: all_reduce(y)  # again", "- y: tanh(y)"}),
            "      - y: all_reduce(y)  # again\n", "");
  check_fix(per_rank_program(kRows, {"- y: 2 * shift(x + 1)", "- y: assume(y, sharded(0))"}), "shift(x + 1)",
            "(x + 1)");
}

TEST_CASE("a value is taken out of a bucket") {
  check_fix(
      per_rank_program(kRows, {"- y: sum(x)", "- z: tanh(x)", "- y, z: all_reduce(y, z)", "- z: assume(z, sharded(0))"},
                       "outputs: [y, z]"),
      "y, z: all_reduce(y, z)", "y: all_reduce(y)");
}

TEST_CASE("a collective is moved") {
  check_fix(per_rank_program(kTerms, {"- y: all_reduce(relu(g))"}), "all_reduce(relu(g))", "relu(all_reduce(g))");
  check_fix(per_rank_program(kRows, {"- y: all_reduce(sum(x) / sum(abs(x)), op=avg)"}),
            "all_reduce(sum(x) / sum(abs(x)), op=avg)", "all_reduce(sum(x)) / all_reduce(sum(abs(x)))");
  check_fix(per_rank_program(kRows, {"- y: sum(x)", "- y: tanh(y)", "- y: all_reduce(y)"}),
            "tanh(y)\n      - y: all_reduce(y)", "tanh(all_reduce(y))");
  check_fix(per_rank_program(kRows, {"- y: 0", "- repeat: 3", "  as: i",
                                     "  steps:", "    - y: all_reduce(y + sum(select(x, 1, i)))"}),
            "all_reduce(y + sum(select(x, 1, i)))", "y + sum(select(x, 1, i))\n      - y: all_reduce(y)");
}

TEST_CASE("a collective is swapped for another") {
  check_fix(per_rank_program(kRows, {"- y: broadcast(sum(x), root=0)"}), "broadcast(sum(x), root=0)",
            "all_reduce(sum(x))");
}

TEST_CASE("a factor of a group's size is added, removed or inverted") {
  check_fix(per_rank_program(kRows, {"- rows: shape(x, 0)", "- y: assume(x / rows, sharded(0))"}), "shape(x, 0)",
            "shape(x, 0) * size()");
  check_fix(per_rank_program(kRows, {"- y: all_reduce(sum(x)) / size()"}), " / size()", "");
  check_fix(per_rank_program("params: {N: size()}\n" + kRows, {"- y: all_reduce(sum(x)) / N"}), " / N", "");
  check_fix(per_rank_program(kRows, {"- y: all_reduce(mean(x)) * size()"}), "* size()", "/ size()");
}

TEST_CASE("a tree's factor of a group's size is removed or inverted through map") {
  const auto step = [](const std::string& loss, const std::string& y) {
    return kRows + "\nsteps:\n  - loss: " + loss + "\n  - g: all_reduce(grad(loss, [w, w]))\n  - y: " + y +
           "\noutputs: [y]\n";
  };
  check_fix(step("mean(x * w)", "map('/', g, size())"), "map('/', g, size())", "g");
  check_fix(step("mean(x * w)", "map('*', size(), g)"), "map('*', size(), g)", "g");
  check_fix(per_rank_program(kRows, {"- y: map('*', all_reduce([mean(x), mean(x * w)]), size())"}), "'*'", "'/'");
}

TEST_CASE("the rank's offset is added, subtracted or removed") {
  check_fix(per_rank_program(kRows, {"- at: arange(shape(x, 0))", "- y: all_reduce(sum(x @ w * at))"}), "arange(",
            "rank() * shape(x, 0) + arange(");
  check_fix(
      per_rank_program(kRows + "\n  table: {shape: [12, 3], placement: replicated}",
                       {"- n: shape(x, 0)", "- own: narrow(table, 0, 0, n)", "- y: all_reduce(sum(own * tanh(x)))"}),
      "0, 0, n", "0, rank() * n, n");
  check_fix(per_rank_program(kRows, {"- y: assume(tril(x), sharded(0))"}), "tril(x)",
            "tril(x, diagonal=rank() * shape(x, 0))");
  check_fix(per_rank_program(kRows, {"- at: arange(3) + rank() * 3", "- y: all_reduce(sum(x * at))"}), " + rank() * 3",
            "");
}

TEST_CASE("another name is used, once or throughout a step") {
  const std::vector<std::string> steps = {"- own: mean(x)", "- all: all_reduce(own, op=avg)"};
  const auto ending_with = [&](const std::string& step) {
    std::vector<std::string> all = steps;
    all.push_back(step);
    return per_rank_program(kRows, all);
  };
  check_fix(ending_with("- y: assume(x - own, sharded(0))"), "x - own", "x - all");
  check_fix(ending_with("- y: assume((x - own) * own, sharded(0))"), "own) * own", "all) * all");
}

TEST_CASE("names that are bound together are passed together") {
  check_fix(per_rank_program(kRows + "\nfunctions:\n  dot(a, b):\n    - return: sum(a * b)",
                             {"- v: tanh(x)", "- keys, values: [x, v]", "- y: dot(x, v)", "- repeat: size() - 1",
                              "  steps:", "    - keys, values: shift(keys, values)", "    - y: y + dot(x, v)"}),
            "y + dot(x, v)", "y + dot(keys, values)");
}

TEST_CASE("a typed size is replaced in a step, a count, a function and a param") {
  check_fix(per_rank_program(kRows, {"- y: all_reduce(mean(x)) / 4"}), "/ 4", "/ size()");
  check_fix(per_rank_program(kRows, {"- y: 0.25 * all_reduce(mean(x))"}), "0.25", "1 / size()");
  check_fix(per_rank_program(kTerms, {"- y: g", "- repeat: 3", "  steps:", "    - g: shift(g)", "    - y: y + g"}),
            "repeat: 3", "repeat: size() - 1");
  check_fix(per_rank_program(kRows + "\nfunctions:\n  average(v):\n    - return: all_reduce(v) / 4.0",
                             {"- y: average(mean(x))"}),
            "4.0", "size()");
  check_fix(per_rank_program("params: {N: 2}\n" + kGrid, {"- y: all_reduce(mean(w), axis=tp) / N"}), "N: 2",
            "N: size(tp)");
}

TEST_CASE("every code of mismatch that an edit can mend is searched") {
  const auto check_code = [](const std::string& code, const std::string& program, const std::string& wrong,
                             const std::string& right) {
    INFO(program);
    CHECK(codes_of(run_text(program)).at(0) == code);
    check_fix(program, wrong, right);
  };
  check_code("hidden-fault", per_rank_program(kRows, {"- g: all_reduce(grad(mean(tanh(x @ w)), w))", "- y: sign(g)"}),
             "w))\n", "w), op=avg)\n");
  check_code("differs-from-one-device",
             per_rank_program(kRows, {"- y: all_reduce(mean(x))"}, "expect:\n  y: {equals: mean(x)}"), "mean(x))",
             "mean(x), op=avg)");
  check_code("unmet-expectation",
             per_rank_program(kRows, {"- y: shift(rank())"}, "expect:\n  y: {pieces: [1, 2, 3, 0]}"), "rank())",
             "rank(), by=-1)");
  check_code("differs-from-one-device",
             per_rank_program("mesh: 2\ninputs:\n  x: {data: [1, 2, 4, 9], placement: sharded(0)}",
                              {"- y: all_reduce(mean(x))"}, "expect:\n  y: {data: 4}"),
             "mean(x))", "mean(x), op=avg)");
  check_code("beyond-rel-error",
             "mesh: 4\ninputs:\n  g: {shape: [32], dtype: bf16, placement: partial}\nsteps:\n"
             "  - y: cast(all_reduce(g), f32)\nexpect:\n  y: {rel_error: 1e-5}\n",
             "cast(all_reduce(g), f32)", "all_reduce(cast(g, f32))");
  check_code("differs-from-one-device",
             per_rank_program(kRows, {"- y: all_reduce(max(x))"},
                              "reference:\n  - y: mean(max(reshape(x, [size(), -1]), dim=1))\noutputs: [y]"),
             "max(x))", "max(x), op=avg)");
}

TEST_CASE("two edits are tried together only when that is asked for") {
  const std::string program =
      per_rank_program(kRows, {"- top: max(abs(x))", "- h: tanh(x / top)", "- y: all_reduce(mean(h))"});
  CHECK(error_of_mismatch(run_text(program, searching())).fix.empty());
  CHECK(mended(program, searching(2)) ==
        replaced(replaced(program, "max(abs(x))", "all_reduce(max(abs(x)), op=max)"), "mean(h))", "mean(h), op=avg)"));
}

TEST_CASE("two edits may be in one call, and may both replace literals") {
  const std::string options = per_rank_program(kGrid, {"- y: all_reduce(max(x), op=min, axis=dp)"});
  CHECK(mended(options, searching(2)) == replaced(options, "op=min, axis=dp", "op=max"));
  const std::string literals =
      per_rank_program(kRows, {"- a: all_reduce(mean(x)) / 4", "- b: all_reduce(mean(x * x)) / 4", "- y: b - a * a"});
  CHECK(mended(literals, searching(2)) == replaced(replaced(literals, "/ 4", "/ size()"), "/ 4", "/ size()"));
}

}  // namespace
}  // namespace spmdrun::testing
