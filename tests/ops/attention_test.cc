// The ranks and the reference share the front end, so verification alone would not show a pattern that was misread.
// These tests compare with steps that nothing recognises.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

bool runs_attention(const std::string& program) {
  const Report report = check_text(program, {.list_ir = true});
  INFO(program, text_of(report));
  REQUIRE(verdict_of(report) == "checked");
  return report.listing.find("= attention") != std::string::npos;
}

void check_verifies(const std::string& program, const RunOptions& options = {}) {
  const Report report = run_text(program, options);
  INFO(program, text_of(report));
  CHECK(verdict_of(report) == "verified");
}

// There are 4 x 128 x 128 scores, which is just enough to be recognised. One device computes `weigh` in other words.
std::string spelt_out(const std::string& result, const std::string& placement = "sharded(0)") {
  std::string plain = result;
  plain.replace(plain.find("softmax("), std::string("softmax").size(), "weigh");
  return fmt::format(R"(
mesh: 2
dtype: f64
inputs:
  q: {{shape: [2, 2, 128, 2], placement: {0}}}
  k: {{shape: [2, 128, 2], placement: replicated}}
  v: {{shape: [2, 128, 3], placement: replicated}}
  noise: {{shape: [128, 128], placement: replicated}}
functions:
  weigh(s, dim=-1):
    - return: 1 * softmax(s, dim)
  scores(q, k):
    - return: einsum("grsk,gtk->grst", q, k)
  mix(p, v):
    - return: einsum("grst,gte->sgre", p, v)
  lower():
    - return: tril(ones([128, 128]))
steps:
  - y: {1}
  - dq, dk, dv: grad(sum(sin(y)), q, k, v)
  - dk, dv: all_reduce(dk, dv)
reference:
  - y: {2}
  - dq, dk, dv: grad(sum(sin(y)), q, k, v)
outputs: [y, dq, dk, dv]
)",
                     placement, result, plain);
}

TEST_CASE("spelt-out attention is recognised, and keeps its meaning") {
  for (const char* scores : {
           "scores(q, k)",
           "where(lower() > 0, scores(q, k) / sqrt(2), -inf)",
           "0.3 * where(lower() == 0, -inf, scores(q, k))",
           "where(lower(), scores(q, k) * 0.7 + noise, -2)",
           "where(noise > 1, -1e9, einsum(\"gtk,grsk->grst\", k, q))",
           "where(tril(ones([128, 128]), 3) > 0, scores(q, k), -inf)",
           "where(lower() == 0, scores(q, k), -5)",
           "select(noise, 0, 0) + scores(q, k) / 2",
       }) {
    const std::string program = spelt_out(fmt::format("mix(softmax({}), v)", scores));
    CHECK(runs_attention(program));
    check_verifies(program);
  }
  const std::string causal = "softmax(where(lower() > 0, scores(q, k), -inf))";
  for (const std::string& program : {
           spelt_out("mix(" + causal + ", v)", "sharded(1)"),
           spelt_out("mix(" + causal + ", v)", "sharded(2)"),
           spelt_out("mix(recompute(" + causal + "), v)"),
           spelt_out("recompute(mix(" + causal + ", 2 * v))"),
           spelt_out("einsum(\"gte,grst->egsr\", v, " + causal + ")"),
           spelt_out("softmax(q @ transpose(unsqueeze(k, 1))) @ unsqueeze(v, 1)", "sharded(1)"),
       }) {
    CHECK(runs_attention(program));
    check_verifies(program);
  }
}

TEST_CASE("steps that only resemble attention stay as they are") {
  for (const std::string result : {
           "mix(softmax(scores(q, k), dim=2), v)",
           "mix(detach(softmax(scores(q, k))), v)",
           "mix(softmax(-scores(q, k)), v)",
           "mix(softmax(scores(q, k) * -2), v)",
           "mix(softmax(2 / scores(q, k)), v)",
           "mix(softmax((scores(q, k) + noise) * 2), v)",
           "mix(softmax(2 * where(lower() > 0, scores(q, k), -3)), v)",
           "mix(softmax(where(lower() > 0, scores(q, k), noise)), v)",
           "mix(softmax(where(noise > 0, where(lower() > 0, scores(q, k), -9), -3)), v)",
           "einsum(\"grst,gse->tgre\", softmax(scores(q, k)), v)",
           "einsum(\"grst,rte->sgre\", softmax(scores(q, k)), v)",
       }) {
    INFO(result);
    std::string program = spelt_out(result);
    program.erase(program.find("  - dk, dv: all_reduce"), std::string("  - dk, dv: all_reduce(dk, dv)").size());
    program.replace(program.find("outputs:"), std::string::npos, "outputs: [y]\n");
    CHECK_FALSE(runs_attention(program));
  }
}

std::string with_weights(const std::string& steps, const char* dtype = "f32", int length = 256) {
  return fmt::format(R"(
mesh: 2
dtype: {0}
inputs:
  x: {{shape: [2, {1}, 4], placement: sharded(0)}}
  bias: {{shape: [2, 1, {1}], placement: sharded(0)}}
steps:
{2}
outputs: [y]
)",
                     dtype, length, steps);
}

constexpr const char* kTwoSteps = R"(
  - p: softmax(where(tril(ones([shape(x, 1), shape(x, 1)])) > 0, x @ transpose(x) / 2 + bias, -inf))
  - y: p @ x)";

TEST_CASE("small programs, and those in f16, keep their steps") {
  CHECK(runs_attention(with_weights(kTwoSteps, "bf16")));
  CHECK_FALSE(runs_attention(with_weights(kTwoSteps, "f16")));
  CHECK_FALSE(runs_attention(with_weights(kTwoSteps, "f32", 16)));
  CHECK(runs_attention(with_weights("  - y: cast(softmax(cast(x @ transpose(x), f32)), bf16) @ x", "bf16")));
  CHECK_FALSE(runs_attention(with_weights("  - y: cast(softmax(cast(x @ transpose(x), bf16)), f32) @ x")));
}

TEST_CASE("attention's memory is linear in the sequence") {
  const std::string in_a_loop = R"(
  - repeat: 9
    steps:
      - p: softmax(x @ transpose(x))
      - x: x - grad(sum((p @ x) ** 2), x)
  - y: x)";
  for (const std::string& steps :
       {std::string(kTwoSteps) + "\n  - y: grad(sum(y * y), x)", in_a_loop,
        std::string("  - y: grad(sum(attention(x, x, x, causal=true, mask=bias) ** 2), x)")}) {
    const auto peak = [&](int length) { return check_text(with_weights(steps, "f32", length)).peak_bytes.at(0); };
    INFO(steps);
    CHECK(peak(8192) <= 8 * peak(1024));
  }
}

TEST_CASE("the weights of recognised attention are there for whoever asks") {
  const Report watched = run_text(with_weights(kTwoSteps), {.watch = {"p"}});
  INFO(text_of(watched));
  CHECK(verdict_of(watched) == "verified");
  CHECK(watched.watched.size() == 1);
  check_verifies(with_weights(std::string(kTwoSteps) + "\n  - y: y + max(p, dim=-1, keepdim=true)"));
  check_verifies(with_weights(R"(
  - repeat: 4
    steps:
      - p: softmax(all_gather(x) @ transpose(all_gather(x)))
      - x: x + shard(p @ all_gather(x)) / 8
  - y: x)"),
                 {.watch = {"p"}});
}

TEST_CASE("a gradient for the weights or the mask spells attention out") {
  for (const char* target : {"p", "bias"}) {
    const std::string program = with_weights(fmt::format("{}\n  - y: grad(sum(y * y), {})", kTwoSteps, target));
    CHECK_FALSE(runs_attention(program));
    const std::vector<double> gradient = piece_of(run_text(program, {.verify = false}), "y", 0);
    CHECK(std::ranges::max(gradient) > 0.1);
  }
}

std::string grouped(int ranks, const char* of_queries, const char* of_keys, const char* options = "") {
  return fmt::format(R"(
mesh: {0}
dtype: f64
inputs:
  q: {{shape: [2, 6, 5, 3], placement: {1}}}
  k: {{shape: [2, 2, 7, 3], placement: {2}}}
  v: {{shape: [2, 2, 7, 4], placement: {2}}}
  m: {{shape: [6, 5, 7], placement: replicated}}
functions:
  whole(g):
    - return: all_reduce(g, axis=partial_axes(g))
  repeated(x):
    - return: reshape(stack([x, x, x], dim=2), [2, 6, 7, -1])
steps:
  - y: attention(q, k, v, causal=true, mask=m{3})
  - dq, dk: grad(sum(sin(y)), q, k)
  - dq, dk: whole(dq), whole(dk)
reference:
  - s: q @ transpose(repeated(k)) / sqrt(3) + m
  - y: softmax(where(tril(ones([5, 7])) > 0, s, -inf)) @ repeated(v)
  - dq, dk: grad(sum(sin(y)), q, k)
outputs: [y, dq, dk]
)",
                     ranks, of_queries, of_keys, options);
}

TEST_CASE("grouped-query attention under each sharding") {
  check_verifies(grouped(2, "sharded(1)", "sharded(1)", ", scale=none"));
  check_verifies(grouped(3, "sharded(0)", "sharded(0)"));
  check_verifies(grouped(2, "replicated", "sharded(1)"));
  check_verifies(grouped(3, "sharded(1)", "replicated"));  // the ranks cut through a group
  check_verifies(grouped(4, "sharded(2)", "replicated"));
  check_verifies(grouped(2, "on(1)", "replicated"));
}

TEST_CASE("attention refuses what it cannot compute") {
  const auto code_of = [](const std::string& program) { return codes_of(check_text(program)).at(0); };
  CHECK(code_of(grouped(3, "sharded(1)", "sharded(1)")) == "sharding-conflict");
  CHECK(code_of(grouped(2, "replicated", "sharded(2)")) == "needs-whole-dimension");
  CHECK(code_of(grouped(2, "sharded(3)", "sharded(3)")) == "needs-whole-dimension");
  CHECK(code_of(grouped(2, "partial", "replicated")) == "partial-not-linear");
  CHECK(code_of(with_weights("  - y: attention(x, bias, bias)")) == "shape-mismatch");
  CHECK(code_of(with_weights("  - y: attention(x, x, x, mask=x)")) == "shape-mismatch");
  CHECK(code_of(with_weights("  - y: attention(x, x, x, mask=cast(bias, i64))")) == "wrong-type");
  CHECK(code_of(with_weights("  - y: attention(x > 0, x, x)")) == "wrong-type");
  CHECK(code_of(with_weights("  - y: attention(x, x, x, mask=zeros([3, 1, 1]))")) == "shape-mismatch");
  CHECK(code_of(R"(
mesh: 2
params: {N: size()}
inputs:
  x: {shape: [N, 4, 4], placement: sharded(0)}
steps:
  - y: attention(x, x, x, scale=N)
outputs: [y]
)") == "constant-size");
}

TEST_CASE("a mask or a scale in causal's place is refused, with a fix") {
  for (const char* fourth : {"bias", "0.125"}) {
    const Report report = check_text(with_weights(fmt::format("  - y: attention(x, x, x, {})", fourth), "f32", 8));
    REQUIRE(codes_of(report) == std::vector<std::string>{"bad-argument"});
    check_verifies(with_fix(report, report.diagnostics[0]));
  }
}

}  // namespace
}  // namespace spmdrun::testing
