#include <doctest/doctest.h>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

struct Case {
  const char* steps;
  const char* outcome;
};

TEST_CASE("placements follow the rules, and the result verifies") {
  for (const Case& expected : std::initializer_list<Case>{
           {"y: rows + whole", "{a: sharded(0), b: replicated}"},
           {"y: rows + rows_ab", "sharded(0)"},
           {"y: rows * tiles", "{a: sharded(0), b: sharded(1)}"},
           {"y: sum(tiles, dim=1)", "{a: sharded(0), b: partial}"},
           {"y: min(tiles)", "partial(min)"},
           {"y: embedding(ids, tiles)", "{a: partial, b: sharded(1)}"},
           {"y: -terms / 3 * whole + zeros([6]) + 0", "{a: partial, b: replicated}"},
           {"y: where(whole > 0, terms, 0)", "{a: partial, b: replicated}"},
           {"y: terms * rows_b", "{a: partial, b: sharded(0)}"},
           {"y: max(transpose(cast(tops, f64)), dim=0)", "{a: partial(max), b: replicated}"},
           {"y: last * whole", "on(1)"},
           {"y: select(tiles, 0, 3)", "{a: on(1), b: sharded(0)}"},
           {"y: select(rows_ba, 0, 1)", "{a: on(1), b: on(0)}"},
           {"y: reshape(cols, [4, 1, 2, 3])", "{a: sharded(2), b: replicated}"},
           {"y: reshape(row, [1, 1, 6])", "{a: sharded(0), b: replicated}"},
           {"y: reshape(tiles, [2, 2, 6, 1])", "{a: sharded(0), b: sharded(2)}"},
           {"y: all_gather(tiles)", "replicated"},
           {"y: gather(rows_ba, root=2)", "{a: on(1), b: on(0)}"},
           {"y: all_to_all(tiles, dim=1, axis=a)", "sharded(1)"},
           {"y: reduce_scatter(terms_ab, dim=1, sizes=[1, 0, 3, 2])", "sharded(1)"},
           {"y: shard(replicate(first, axis=a))", "sharded(0)"},
           {"y: all_reduce(whole, axis=[])", "replicated"},
           {"| y: whole * 2", "replicated"},
           {"| y: whole * (rank(b) >= 0)", "{a: replicated, b: varying}"},
           {"| y: last + 0 * whole * rank()", "on(1)"},
           {"| y: all_gather(tiles)", "replicated"},
           {"| y: all_gather(rows_ba)", "replicated"},
           {"| y: assume(tiles * 2, a=sharded(0), b=sharded(1))", "{a: sharded(0), b: sharded(1)}"},
           {"| y: assume(reduce_scatter(terms_ab, axis=b), a=partial)", "{a: partial, b: sharded(0)}"},
           {"| y: replicate(whole * (rank() == size() - 1), root=size() - 1)", "replicated"},
           {"| y: all_gather(all_to_all(cols, dim=0, axis=a), axis=a)", "replicated"},
           {"| y: all_reduce([whole, 0 * whole][rank(a)], axis=a)", "replicated"},
       }) {
    const Report report = run_text(expecting(sample(expected.steps), expected.outcome));
    INFO(expected.steps, "\n", text_of(report));
    CHECK(verdict_of(report) == "verified");
    CHECK(outcome_of(report) == expected.outcome);
  }
}

const std::initializer_list<Case> kMendable = {
    {"y: relu(terms_ab)", "partial-not-linear"},
    {"y: maximum(terms, terms_ab)", "partial-not-linear"},
    {"y: terms * terms", "partial-not-linear"},
    {"y: whole / (terms + 0)", "partial-not-linear"},
    {"y: terms * rows", "partial-not-linear"},
    {"y: cast(terms, i32)", "partial-not-linear"},
    {"y: softmax(terms)", "partial-not-linear"},
    {"y: 2 * tops", "partial-not-linear"},
    {"y: sum(tops)", "partial-not-linear"},
    {"y: max(terms)", "partial-not-linear"},
    {"y: terms * inf", "partial-not-linear"},
    {"y: terms + whole", "counted-per-rank"},
    {"y: 1 - terms_ab", "counted-per-rank"},
    {"y: concat([whole, terms])", "counted-per-rank"},
    {"y: where(whole > 0, terms, 1)", "counted-per-rank"},
    {"y: rows + cols", "sharding-conflict"},
    {"y: rows + rows_b", "sharding-conflict"},
    {"y: rows_ab + rows_ba", "sharding-conflict"},
    {"y: rows @ transpose(rows)", "sharding-conflict"},
    {"y: row + whole", "sharding-conflict"},
    {"y: softmax(rows_ab, dim=0)", "needs-whole-dimension"},
    {"y: layer_norm(tiles)", "needs-whole-dimension"},
    {"y: var(tiles)", "needs-whole-dimension"},
    {"y: concat([whole, rows])", "needs-whole-dimension"},
    {"y: topk(cols, 2)[0]", "needs-whole-dimension"},
    {"y: first + last", "not-on-this-rank"},
    {"y: rows * first", "not-on-this-rank"},
    {"y: terms_ab + first", "not-on-this-rank"},
    {"y: reshape(cols, [24])", "reshape-splits-blocks"},
    {"y: all_reduce(terms)", "sums-replicas"},
    {"y: all_reduce(whole - 1)", "sums-replicas"},
    {"y: all_reduce(rows_ab)", "wrong-placement"},
    {"y: all_gather(terms_ab)", "wrong-placement"},
    {"y: all_gather(rows)", "wrong-placement"},
    {"y: reduce(first, root=1)", "wrong-placement"},
    {"y: shard(terms_ab, dim=1)", "wrong-placement"},
    {"y: shard(rows_ab, dim=1)", "wrong-placement"},
    {"y: replicate(whole)", "wrong-placement"},
    {"y: send(rows_ab, to=1)", "wrong-placement"},
    {"y: sync_grad(rows_ab)", "wrong-placement"},
    {"y: as_partial(terms_ab)", "wrong-placement"},
    {"y: all_reduce(tops, axis=a)", "wrong-reduce-op"},
    {"y: reduce(terms_ab, op=avg)", "wrong-reduce-op"},
    {"y: all_gather(rows_ab, axis=a)", "gather-order"},
    {"y: half * whole", "float-types-differ"},
    {"y: embedding(abs(whole) // 9, whole)", "wrong-type"},
    {"y: grad(whole, whole)", "loss-not-scalar"},
    {"y: grad(sum(rows - all_reduce(max(rows), op=max, axis=a)), rows)", "gradient-through-max"},
    {"| y: grad(sum(all_gather(rows_ab)), rows_ab)", "gradient-rule-unstated"},
    {"| y: all_reduce(first)", "pieces-do-not-fit"},
    {"y: wohle", "unknown-name"},
    {"y: dist.all_gather_into_tensor(rows_ab)", "unknown-function"},
    {"y: MPI_Bcast(first)", "unknown-function"},
    {"y: ncclAllReduce(terms_ab)", "unknown-function"},
    {"y: jax.lax.psum_scatter(terms_ab)", "unknown-function"},
    {"y: sum(whole, axis=0)", "bad-argument"},
    {"y: gather(rows_ab, dst=0)", "bad-argument"},
    {"y: assume(rows_ab, Shard(0))", "bad-placement"},
};

// A remedy mends one thing, so a step with faults on two axes takes two, and a result that is left partial a third.
TEST_CASE("each remedy leads to a program that is accepted") {
  for (const Case& expected : kMendable) {
    std::string program = sample(expected.steps);
    Report report = check_text(program);
    INFO(expected.steps, "\n", text_of(report));
    REQUIRE(outcome_of(report) == expected.outcome);
    for (int round = 0; round < 3 && verdict_of(report) == "refused"; ++round) {
      REQUIRE_FALSE(report.first_error()->fix.empty());
      const std::string& text = report.first_error()->fix[0].text;
      const std::string shown = text.starts_with("\n  - ") ? text.substr(5) : text;
      CHECK(report.first_error()->help.find(shown) != std::string::npos);
      program = with_fix(report, *report.first_error());
      report = check_text(program);
    }
    INFO(text_of(report));
    CHECK(verdict_of(report) == "checked");
  }
}

TEST_CASE("the rules do not relax on an axis of size 1") {
  for (const Case& expected : kMendable) {
    std::string program = sample(expected.steps, "{a: 1, b: 1}");
    if (std::string(expected.steps).find("last") != std::string::npos) continue;  // needs a second rank
    program.replace(program.find("on(1)"), 5, "on(0)");
    INFO(expected.steps);
    CHECK(outcome_of(check_text(program)) == expected.outcome);
  }
}

TEST_CASE("other faults have their codes") {
  for (const Case& expected : std::initializer_list<Case>{
           {"y: narrow(rows, 0, 1, 2)", "needs-whole-dimension"},
           {"y: reshape(rows_ab, [2, 12])", "reshape-splits-blocks"},
           {"y: shard(whole, axis=a, sizes=[3, 1]) + rows", "sharding-conflict"},
           {"y: shard(first, sizes=[1, 1, 1, 2])", "shape-mismatch"},
           {"y: whole @ whole", "shape-mismatch"},
           {"y: narrow(whole, 1, 0, 1) @ whole", "shape-mismatch"},
           {"y: send(first, to=4)", "no-such-rank"},
           {"y: all_gather(rows, axis=c)", "unknown-axis"},
           {"y: all_gather(rows_ab, dim=0)", "per-rank-only"},
           {"y: whole * rank()", "per-rank-only"},
           {"y: shift(whole)", "per-rank-only"},
           {"| y: shard(first, root=1)", "not-on-this-rank"},
           {"| y: sum(whole, dim=rank(a))", "differs-by-rank"},
           {"| y: assume(ones([rank() + 1]), replicated)", "pieces-do-not-fit"},
           {"| y: whole * (1 / (size() - 1))", "not-on-one-device"},
           {"y: 2 ** 63", "bad-arithmetic"},
           {"y: zeros([2 ** 40, 2 ** 40])", "too-big"},
           {"y: reshape(whole, [1, 1, 1, 1, 1, 1, 1, 1, 24])", "too-big"},
           {"y: einsum(\"ij,jk\", whole)", "bad-argument"},
           {"y: relu([whole])", "bad-argument"},
           {"y, z: whole", "result-count"},
       }) {
    INFO(expected.steps);
    CHECK(outcome_of(check_text(sample(expected.steps))) == expected.outcome);
  }
}

TEST_CASE("independent errors are reported together, and those that follow from them are not") {
  const Report report = check_text(sample("p: relu(terms); q: p + nothing; r: rows + cols; y: q + r"));
  CHECK(codes_of(report) == std::vector<std::string>{"partial-not-linear", "sharding-conflict"});
}

TEST_CASE("a placement is traced through calls and loops") {
  const Report report = check_text(R"(mesh: {tp: 2}
inputs:
  x: {shape: [4, 4], placement: sharded(1)}
functions:
  total(v):
    - return: sum(v)
  finish(v):
    - return: relu(v)
steps:
  - p: total(x)
  - repeat: 10
    steps:
      - p: 2 * p
  - y: finish(p)
outputs: [y]
)");
  const Diagnostic& error = *report.first_error();
  CHECK(error.message == "relu needs the whole sum, but v is partial over tp");
  std::vector<int> lines;
  for (const Label& cause : error.causes) lines.push_back(report.sources.position(cause.span).line);
  CHECK(lines == std::vector{6, 10, 14});
}

TEST_CASE("buckets close once they are full") {
  const Report report = run_text(sample("y: all_reduce([terms_ab, terms_ab, 2 * terms_ab], bucket_mb=150 / 2 ** 20)"));
  CHECK(verdict_of(report) == "verified");
  CHECK(report.communication.at(0).calls == 2);
  CHECK(report.communication.at(0).tensors ==
        std::vector<std::pair<std::string, int64_t>>{{"terms_ab", 1152}, {"2 * terms_ab", 576}});
}

}  // namespace
}  // namespace spmdrun::testing
