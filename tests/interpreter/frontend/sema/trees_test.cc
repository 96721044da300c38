// Records, `map` and `leaves`, and the steps that take a tree whole.
#include <doctest/doctest.h>

#include <string>
#include <tuple>
#include <vector>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

constexpr const char* kTreeFunctions = R"(functions:
  both(a, b, by=1):
    - gap: a - b
    - return: by * gap, a + b
  averaged(x):
    - per_rank:
        - return: all_reduce(mean(x), op=avg)
  sent(g):
    - return: all_reduce(g, codec=topk(0.25), feedback=true)
)";

Report run_trees(const std::string& steps, const RunOptions& options = {}) {
  return run_text(sample(steps) + kTreeFunctions, options);
}

TEST_CASE("map pairs leaves by position and by name, and a leaf stands for a subtree") {
  const std::vector<std::pair<std::string, std::vector<double>>> cases = {
      {"d, s: map(both, record(a=5, b=[6, 7]), record(b=1, a=2), by=10); y: stack(leaves([d, s]))",
       {30, 50, 60, 7, 7, 8}},
      {"y: stack(leaves(map(\"*\", 2, [record(T=3, shape=4), 5])))", {6, 8, 10}},
      {"y: stack(map(\"-\", map(maximum, [1, 5], 3)))", {-3, -5}},
      {"y: stack(map(both, 3, 1))", {2, 4}},
      {"w, m, v: map(adamw, [], [], 0, 0, step=1, lr=1); y: stack([len(w), len(v), len(record(a=1))])", {0, 0, 1}},
      {"y: stack(map(shape, record(a=whole, b=ids)).a)", {4, 6}},
      {"F: record(up=1, T=2, shape=[3], inf=4); y: stack([F.up, F.T, F.shape[0], F.inf])", {1, 2, 3, 4}},
  };
  for (const auto& each : cases) {
    const Report report = run_trees(each.first);
    INFO(text_of(report));
    REQUIRE(verdict_of(report) == "verified");
    CHECK(piece_of(report, "y", 0) == each.second);
  }
}

TEST_CASE("steps take a tree whole, and give its structure back") {
  for (const auto& [steps, calls] : {
           std::pair{"y: all_gather([record(p=rows_ab, q=[2 * rows_ab])])[0].q[0]", 1},
           {"y: map(all_gather, record(p=rows_ab, q=2 * rows_ab)).q", 2},
           {"w: record(u=whole); y: grad(sum(rows_ab * sync_grad(w).u), w).u", 1},
           {"w: record(u=whole); y: grad(sum(tanh(recompute(w).u)), leaves(w))[0]", 0},
           {"| y: assume(shift(shift(record(p=rows_ab)), by=-1), sharded(0)).p", 2},
           {"g: record(p=terms, q=[terms_ab, whole, 2 * terms]); y: leaves(all_reduce(g, axis=partial_axes(g)))", 2},
           {"| y: all_reduce([record(p=whole), record(p=0 * whole)][minimum(rank(), 1)]).p", 1},
       }) {
    const Report report = run_trees(steps);
    INFO(text_of(report));
    CHECK(verdict_of(report) == "verified");
    CHECK(report.diagnostics.empty());
    CHECK(report.total_calls() == calls);
  }
}

TEST_CASE("a refusal names the leaf") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"y: all_reduce(w)", "w[1].down is replicated"},
      {"y: all_reduce(w)", "axis=partial_axes(w)"},
      {"y: map(relu, w)", "w[0].up is partial"},
      {"y: map(relu, w)", "write all_reduce(leaf"},
      {"y: map(both, w, 1)", "in this call, for w[0].up"},
      {"y: map(both, w, [1, record(up=1, dwon=2)])", "but w[1] is a record with up and down"},
      {"y: map(both, w, [1])", "w is a list of 2"},
      {"y: map(cast, w, dtype=i64)", "w[0].up"},
      {"y: grad(sum(whole), record(a=whole, n=ids))", "record(a=whole, n=ids).n is i64"},
      {"y: w[0].upp", "did you mean up?"},
      {"y: w.up", "w[0].up"},
      {"y: w[0][0]", "w[0].up"},
      {"y: w[0] * 2", "map(\"*\", ...)"},
      {"y: map(rleu, w)", "did you mean relu?"},
      {"y: map(relu)", "map(f, tree"},
      {"y: record(whole)", "record(up=a"},
      {"y: all_reduce(w, axis=partial_axes(w[0]))", "the same list or record"},
  };
  for (const auto& each : cases) {
    const Report report = run_trees("w: \"[record(up=terms_ab), record(up=terms_ab, down=whole)]\"; " + each.first);
    const std::string text = text_of(report);
    INFO(text);
    CHECK(verdict_of(report) == "refused");
    CHECK(text.find(each.second) != std::string::npos);
    CHECK(text.find("iteration") == std::string::npos);
  }
}

TEST_CASE("a partial output is told to expect its placement only if all its leaves have it") {
  const std::string advice = "if you want the partial results";
  CHECK(text_of(run_trees("y: record(p=terms_ab, q=2 * terms_ab)")).find(advice) != std::string::npos);
  const Report mixed = run_trees("y: record(p=terms_ab, q=whole)");
  CHECK(mixed.diagnostics.at(0).code == ErrorCode::kPartialOutput);
  CHECK(text_of(mixed).find(advice) == std::string::npos);
}

TEST_CASE("a fix for a mapped call mends the whole tree") {
  for (const std::string call : {"map(relu, g)", "map(adam, whole, g, 0, 0, step=1, lr=0.1)",
                                 "map(adam, whole, [g, terms], 0, 0, step=1, lr=0.1)"}) {
    const Report report = run_trees("g: record(p=terms_ab, q=2 * terms_ab); y: leaves(" + call + ")");
    INFO(text_of(report));
    REQUIRE(report.diagnostics.size() == 1);
    CHECK(verdict_of(run_text(with_fix(report, report.diagnostics[0]))) == "verified");
  }
  CHECK(run_trees("y: map(relu, [terms_ab, whole])").diagnostics.at(0).fix.empty());
}

TEST_CASE("a mismatch is traced to its leaf, and each leaf is watched apart") {
  // Only the second has blocks of different sizes.
  const Report wrong = run_trees("y: leaves(map(averaged, record(even=rows_ab, odd=shard(whole[0]))))");
  const std::string text = text_of(wrong);
  INFO(text);
  CHECK(verdict_of(wrong) == "mismatch");
  CHECK(text.find("iteration") == std::string::npos);

  const Report watched =
      run_trees("w: record(p=whole, q=2 * whole); y: leaves(map(both, w, 1))", {.watch = {"gap", "w.q"}});
  std::vector<std::string> names;
  for (const Watched& series : watched.watched) {
    names.push_back(series.name);
    CHECK(series.samples.at(0).iterations.empty());
    CHECK(series.samples.at(0).rel_error.value_or(1) < 1e-6);
  }
  CHECK(names == std::vector<std::string>{"w.q", "gap for w.p", "gap for w.q"});
}

TEST_CASE("each leaf has a codec's memory of its own") {
  const auto run = [](const std::string& sum) {
    return piece_of(run_text("mesh: 2\ninputs:\n  a: {shape: [8], placement: partial}\n  b: {shape: [8], placement: "
                             "partial}\nsteps:\n  - repeat: 5\n    steps:\n      - x, y: " +
                             sum + "\nexpect:\n  y: {rel_error: 10}\n" + kTreeFunctions),
                    "y", 0);
  };
  CHECK(run("map(sent, [a, b])") == run("sent(a), sent(b)"));
  CHECK(run("map(all_reduce, [a, b], codec=topk(0.25), feedback=true)") == run("sent(a), sent(b)"));
}

TEST_CASE("each leaf has random draws of its own, and they are one device's") {
  const Report report = run_trees("p, q: map(rand_like, [rows_ab, rows_ab]); y: all_reduce(sum(p == q))");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
  CHECK(piece_of(report, "y", 0) == std::vector<double>{0});
}

TEST_CASE("a param may be a record") {
  const Report report = run_text(R"(mesh: 2
params:
  large: 0
  sizes: record(rows=4096, ranks=size()) if large else record(rows=3, ranks=size())
inputs:
  y: {shape: [sizes.rows], init: ones}
outputs: [y]
)");
  CHECK(piece_of(report, "y", 0) == std::vector<double>{1, 1, 1});
}

}  // namespace
}  // namespace spmdrun::testing
