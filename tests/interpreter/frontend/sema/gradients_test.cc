#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("a gradient is placed, and sent, as the table says") {
  struct Case {
    const char* steps;
    const char* placement;
    const char* collectives;
  };
  for (const Case& expected : std::initializer_list<Case>{
           {"y: grad(sum(rows * whole), whole)", "{a: partial, b: replicated}", ""},
           {"y: grad(sum(last * whole), whole)", "partial", ""},
           {"y: grad(all_reduce(sum(tiles * whole)) + sum(sin(whole)), whole)", "partial", "all_reduce"},
           {"y: grad(sum(terms * whole), terms)", "replicated", ""},
           {"y: grad(sum(sin(shard(first))), first)", "on(0)", "scatter gather'"},
           {"y: grad(sum(sin(shard(whole))), whole)", "replicated", "all_gather'"},
           {"y: grad(sum(sin(replicate(first))), first)", "on(0)", "broadcast"},
           {"y: grad(sum(rows * replicate(last)), last)", "on(1)", "broadcast reduce'"},
           {"y: grad(sum(sin(gather(tiles, root=3))), tiles)", "{a: sharded(0), b: sharded(1)}", "gather scatter'"},
           {"y: grad(sum(sin(reduce(terms_ab))), terms_ab)", "replicated", "reduce broadcast'"},
           {"y: grad(sum(cols * all_gather(rows_ab)), rows_ab)", "sharded(0)", "all_gather reduce_scatter'"},
           {"y: grad(sum(cols * all_gather(rows_ba)), rows_ba)", "sharded(0)", "all_gather reduce_scatter'"},
           {"y: grad(sum(sin(all_reduce(terms_ab))), terms_ab)", "replicated", "all_reduce"},
           {"y: grad(sum(rows_b * all_reduce(terms_ab)), terms_ab)", "replicated", "all_reduce all_reduce'"},
           {"y: grad(sum(sin(reduce_scatter(terms_ab))), terms_ab)", "replicated", "reduce_scatter all_gather'"},
           {"y: grad(sum(sin(all_to_all(rows_ba, dim=1))), rows_ba)", "sharded(0)", "all_to_all all_to_all'"},
           {"y: grad(sum(sin(send(first, to=2))), first)", "on(0)", "send send'"},
           {"y: grad(sum(as_partial(last) * whole), last)", "on(1)", ""},
           {"y: grad(sum(tiles * sync_grad(whole, axis=a)), whole)", "{a: replicated, b: partial}", "all_reduce'"},
           {"y: grad(sum(sin(all_reduce(whole, op=avg))), whole)", "replicated", "all_reduce"},
           {"y: grad(sum(sin(select(rows_ab, 0, 2))), rows_ab)", "sharded(0)", ""},
           {"y: grad(sum(rows * all_reduce(terms_ab, codec=bf16)), terms_ab)", "replicated", "all_reduce all_reduce'"},
           {"y: grad(sum(sin(shard(first)) + shard(last)), first)", "on(0)", "scatter scatter gather'"},
           {"y: grad(sum(rows_ab * recompute(all_gather(tiles)) ** 2), tiles)", "{a: sharded(0), b: sharded(1)}",
            "all_gather all_gather' reduce_scatter'"},
           {"y: grad(sum(rows_ab + recompute(all_gather(tiles))), tiles)", "{a: sharded(0), b: sharded(1)}",
            "all_gather reduce_scatter'"},
           {"| y: grad(sum(sin(whole)), whole)", "varying", ""},
           {"| y: grad(sum(sin(last)), last)", "on(1)", ""},
           {"| y: grad(sum(rows_ab) * sum(sync_grad(whole)), whole)", "varying", "all_reduce'"},
       }) {
    const Report report = run_text(expecting(sample(expected.steps), expected.placement));
    INFO(expected.steps, "\n", text_of(report));
    CHECK(verdict_of(report) == "verified");
    CHECK(outcome_of(report) == expected.placement);
    CHECK(collectives_of(report) == expected.collectives);
  }
}

TEST_CASE("the gradients of one bucket go back in one bucket") {
  const Report report = run_text(sample("v: 2 * whole; p, q: sync_grad(whole, v); y: grad(sum(tiles * p * q), whole)"));
  CHECK(verdict_of(report) == "verified");
  CHECK(report.communication.at(0).calls == 1);
  CHECK(report.communication.at(0).tensors.size() == 2);
}

TEST_CASE("a value and what communication makes of it are two values, on one device too") {
  const std::string program = sample("copy: replicate(first); y: grad(sum(copy * first * first), copy)");
  CHECK(verdict_of(run_text(expecting(program, "partial"))) == "verified");
}

TEST_CASE("outside per_rank the gradient is the true one, whatever grad= says inside") {
  const Report report = run_text(R"(mesh: 3
inputs:
  x: {shape: [7, 2], placement: sharded(0)}
  w: {shape: [2], placement: replicated}
  first: {shape: [2]}
steps:
  - per_rank:
      - centre: all_reduce(sum(x * w, dim=0), grad=none)
      - spread: all_gather((x - centre) ** 2, grad=local)
      - mine: first * sum(all_gather(x, grad=none)) * (rank() + 1)
  - dx, dw, dfirst: grad(sum(sin(spread)) + sum(mine), x, w, first)
outputs: [dx, dw, dfirst]
expect: {dw: {placement: partial}}
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("per_rank has PyTorch's three behaviours") {
  const auto gradient_on = [](const char* rule, int rank) {
    RunOptions options;
    options.verify = false;
    return piece_of(run_text(fmt::format(R"(mesh: 2
inputs:
  x: {{data: [1, 1], placement: sharded(0)}}
steps:
  - per_rank:
      - g: grad(sum(all_gather(x, grad={}) * (arange(2) + 1)) * (1 + 9 * rank()), x)
outputs: [g]
)",
                                         rule),
                             options),
                    "g", rank)[0];
  };
  CHECK(gradient_on("adjoint", 0) == 11);
  CHECK(gradient_on("adjoint", 1) == 22);
  CHECK(gradient_on("local", 0) == 1);
  CHECK(gradient_on("local", 1) == 20);
  CHECK(gradient_on("none", 1) == 0);
}

int64_t peak_bytes(const char* layer, int batch, int width) {
  const Report report = run_text(fmt::format(R"(mesh: 4
inputs:
  x: {{shape: [{1}, {2}], placement: sharded(0)}}
  ws: {{count: 16, shape: [{2}, {2}], std: 0.1, placement: sharded(0)}}
functions:
  layer(h, w):
    - return: h + sin(tanh(gelu(h @ w)))
steps:
  - h: x
  - repeat: len(ws)
    as: l
    steps:
      - h: {0}
  - dws: grad(mean(h ** 2), ws)
outputs: [dws]
)",
                                             layer, batch, width));
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "verified");
  return report.peak_bytes.at(0);
}

TEST_CASE("recompute lowers the peak memory") {
  CHECK(peak_bytes("layer(h, recompute(all_gather(ws[l])))", 4, 64) <
        0.6 * static_cast<double>(peak_bytes("layer(h, all_gather(ws[l]))", 4, 64)));
  CHECK(peak_bytes("recompute(layer(h, all_gather(ws[l])))", 1024, 8) <
        0.5 * static_cast<double>(peak_bytes("layer(h, all_gather(ws[l]))", 1024, 8)));
}

}  // namespace
}  // namespace spmdrun::testing
