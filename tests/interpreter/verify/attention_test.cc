// Attention, as an operation and spelt out, and the scores and weights that the second leaves elided.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

constexpr int kFirstAttentionStep = 11;

// With a length of 182 it has just enough scores to be recognised when it is spelt out.
std::string attention_program(const std::string& dtype, int length, const std::string& steps) {
  return "mesh: 2\ndtype: " + dtype + "\nparams: {S: " + std::to_string(length) + R"(}
inputs:
  q: {shape: [2, S, 4], placement: sharded(0)}
  k: {shape: [2, S, 4], placement: sharded(0)}
  v: {shape: [2, S, 3], placement: sharded(0)}
  m: {shape: [S, S], placement: replicated}
outputs: [y]
steps:
)" + steps +
         "\n";
}

std::string spelt_out(const std::string& scores, const std::string& weights) {
  return "  - s: " + scores + "\n  - p: " + weights + "\n  - y: p @ v";
}

bool is_recognized(const std::string& program) {
  return text_of(check_text(program, {.list_ir = true})).find("= attention") != std::string::npos;
}

int line_of_cause(const Report& report) { return report.sources.position(report.cause.value().span).line; }

const std::string kThenItsGradients = R"(
  - dq, dk, dv: grad(sum(sin(y)), q, k, v)
  - y: concat([y, dq, dk, dv], dim=2))";

TEST_CASE("attention and its gradients are verified in every float type") {
  for (const std::string dtype : {"f64", "f32", "bf16", "f16"}) {
    for (const std::string call : {
             "attention(q, k, v, causal=true)",
             "attention(q, k, v, mask=m > 2)",  // some rows see no key
             "attention(q, k, v, mask=where(m > 0, m, -inf), causal=true)",
             "attention(q, k, v, mask=where(m > -0.5, 0.0, -1e4))",
             "attention(q, k, v, scale=4)",
             "attention(q, k * 0 + 1, v)",  // the gradient of q cancels
             "attention(q, narrow(k, 1, 0, 0), narrow(v, 1, 0, 0)) + v",
         }) {
      const Report report = run_text(attention_program(dtype, 70, "  - y: " + call + kThenItsGradients));
      INFO(call, " in ", dtype, "\n", text_of(report));
      CHECK(verdict_of(report) == "verified");
    }
  }
}

TEST_CASE("spelt-out attention is verified, within a tolerance of the size of its type's rounding") {
  for (const auto& [dtype, most] : {std::pair("f64", 1e-10), std::pair("f32", 1e-5), std::pair("bf16", 0.08)}) {
    for (const std::string weights :
         {"softmax(where(tril(ones([S, S])) > 0, s, -inf))", "softmax(s + m)", "softmax(where(m > 2.5, s, -1e9))"}) {
      const std::string program =
          attention_program(dtype, 182, spelt_out("q @ transpose(k) / sqrt(3)", weights) + kThenItsGradients);
      const Report report = run_text(program);
      INFO(weights, "\n", text_of(report));
      CHECK(is_recognized(program));
      REQUIRE(verdict_of(report) == "verified");
      CHECK(report.outputs[0].passed_by == Criterion::kTolerance);
      CHECK(report.outputs[0].tolerance < most);
    }
  }
}

TEST_CASE("attention's operands that are not finite are the program's fault, not the machine's") {
  const auto codes = [](const std::string& dtype, const std::string& call) {
    return codes_of(run_text(attention_program(dtype, 70, "  - y: " + call + kThenItsGradients)));
  };
  using Codes = std::vector<std::string>;
  for (const std::string dtype : {"f32", "bf16", "f16"}) {
    INFO(dtype);
    CHECK(codes(dtype, "attention(sqrt(q), k, v, causal=true)") == Codes{"not-finite"});
    CHECK(codes(dtype, "attention(q, k, sqrt(v + 2), causal=true)") == Codes{"not-finite"});
    CHECK(codes(dtype, "attention(q, where(k > 2, inf, k), v)") == Codes{"not-finite"});
    CHECK(codes(dtype, "attention(q, k, v, mask=where(m > 2, inf, m))") == Codes{"not-finite"});
  }
  CHECK(codes("f16", "attention(q, k, v * 3e4, causal=true)") == Codes{"overflow"});
  CHECK(codes("f32", "attention(q * 1e20, k * 1e20, v)") == Codes{"overflow"});
}

TEST_CASE("a fault in elided scores or weights is blamed on their own line") {
  const auto run = [](const std::string& dtype, const std::string& scores, const std::string& weights) {
    const std::string program = attention_program(dtype, 182, spelt_out(scores, weights));
    CHECK(is_recognized(program));
    return run_text(program);
  };
  const Report scale = run("f32", "q @ transpose(k) / size()", "softmax(s)");
  CHECK(codes_of(scale) == std::vector<std::string>{"differs-from-one-device"});
  CHECK(line_of_cause(scale) == kFirstAttentionStep);

  const Report mask = run("f32", "q @ transpose(k)", "softmax(where(m > -size(), s, -inf))");
  CHECK(codes_of(mask) == std::vector<std::string>{"differs-from-one-device"});
  CHECK(line_of_cause(mask) == kFirstAttentionStep + 1);

  const Report hidden_row = run("f32", "q @ transpose(k)", "softmax(where(m > 3, s, -inf))");
  CHECK(codes_of(hidden_row) == std::vector<std::string>{"not-finite"});
  CHECK(line_of_cause(hidden_row) == kFirstAttentionStep + 1);

  for (const auto& [scores, code] : {std::pair("(1e19 * q) @ transpose(1e19 * k) * 1e-37", "overflow"),
                                     std::pair("where(q > 2, inf, q) @ transpose(k)", "not-finite")}) {
    const Report report = run("f32", scores, "softmax(s)");
    CHECK(codes_of(report) == std::vector<std::string>{code});
    CHECK(line_of_cause(report) == kFirstAttentionStep);
  }
  const Report rounded = run_text(attention_program(
      "bf16", 182, spelt_out("(100 * q) @ transpose(k)", "softmax(s)") + "\n  - y: grad(sum(y * v), q)"));
  CHECK(codes_of(rounded) == std::vector<std::string>{"lost-precision"});
  CHECK(line_of_cause(rounded) == kFirstAttentionStep);
}

TEST_CASE("values near the ends of their type's range raise no alarm") {
  for (const std::string values : {"(2 + tanh(v)) * 1e37", "v * 1e-37"}) {
    const Report report =
        run_text(attention_program("f32", 182, "  - y: softmax(q @ transpose(k)) @ (" + values + ")"));
    INFO(text_of(report));
    CHECK(verdict_of(report) == "verified");
  }
}

TEST_CASE("elided weights can be watched, in a loop and after it") {
  const std::string program = attention_program("f32", 182, R"(  - p: q @ transpose(k)
  - repeat: 6
    steps:
      - p: softmax(q @ transpose(k))
      - v: p @ v
  - last: p
  - y: v)");
  REQUIRE(is_recognized(program));
  for (const std::string name : {"p", "last"}) {
    const Report report = run_text(program, {.watch = {name}, .page = true});
    const std::string text = text_of(report);
    INFO(text);
    CHECK(verdict_of(report) == "verified");
    CHECK(text.find(name == "p" ? "assigned 7 times" : "assigned 1 time") != std::string::npos);
    // Only a value that one device has too gets an error.
    CHECK(text.find("rel. error", text.find("watch " + name)) != std::string::npos);
  }
}

}  // namespace
}  // namespace spmdrun::testing
