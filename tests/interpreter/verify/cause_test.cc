#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

struct CauseCase {
  const char* steps;
  int step;  // the line of the cause, among the steps
  std::vector<std::string> words;
};

constexpr int kHeaderLines = 7;

Report run_steps(const std::string& steps, const std::string& dtype = "f32") {
  return run_text("mesh: {dp: 4, tp: 2}\ndtype: " + dtype + R"(
inputs:
  x: {shape: [8, 3], placement: {dp: sharded(0)}}
outputs: [y]
steps:
  - per_rank:)" + steps);
}

const std::vector<CauseCase> kCauseCases = {
    {R"(
      - a: tanh(x)
      - m: all_reduce(sum(a), axis=dp, op=avg)
      - y: exp(m))",
     2,
     {"m differs", "on every rank", "0.25 = 1/size(dp)"}},
    {R"(
      - m: all_reduce(sum(x, dim=0))
      - y: m + 1)",
     1,
     {"2 = size(tp)"}},
    {R"(
      - w: ones([3])
      - y: w - 0.1 * all_reduce(grad(mean(x @ w), w)))",
     2,
     {"the gradient", "8 = size()"}},
    // Local sizes differ from one device's by design.
    {R"(
      - n: shape(x, 0)
      - zero: zeros([n, 3])
      - y: all_reduce(sum(x + zero) / n, axis=dp))",
     3,
     {"4 = size(dp)"}},
    // The first difference is mended, so it is not the cause.
    {R"(
      - twice: all_reduce(sum(x))
      - once: twice / size(tp)
      - y: all_reduce(once, axis=dp))",
     3,
     {"4 = size(dp)"}},
    // Nor is a difference that the output does not depend on.
    {R"(
      - other: all_reduce(sum(x))
      - y: sum(x, dim=0))",
     2,
     {"the replicas on ranks 0 and 2 differ"}},
    {R"(
      - y: all_gather(x, axis=dp) + (rank() == 5) * (arange(3) == 1))",
     1,
     {"on rank 5 alone", ", 1] is", "8 of 24"}},
    {R"(
      - y: all_gather(shift(x, axis=dp), axis=dp))",
     1,
     {"dimension 0 are in the wrong order, [3, 0, 1, 2]"}},
    {R"(
      - y: all_reduce(sum(x), axis=dp)
      - repeat: 30
        as: i
        steps:
          - y: all_reduce(y + (i >= 17) * rank(tp), axis=tp, op=avg))",
     5,
     {"in iteration 17"}},
    {R"(
      - a: all_gather(x, axis=dp)
      - b: sqrt(a)
      - y: b * 2)",
     2,
     {"`sqrt` produces the first NaN", "] is NaN"}},
    {R"(
      - y: all_gather(x, axis=dp, dim=1))",
     1,
     {"shape [2, 12]", "shape [8, 3]"}},
};

TEST_CASE("a mismatch names its step and its pattern, whatever the type") {
  for (const CauseCase& item : kCauseCases) {
    for (const std::string dtype : {"f32", "bf16"}) {
      const Report report = run_steps(item.steps, dtype);
      INFO(text_of(report));
      const Cause cause = report.cause.value_or(Cause());
      CHECK(report.sources.position(cause.span).line == kHeaderLines + item.step);
      for (const std::string& word : item.words) CHECK_MESSAGE(cause.message.find(word) != std::string::npos, word);
    }
  }
}

TEST_CASE("a cause has its iterations, outermost first") {
  const auto iterations_of = [](const std::string& step) {
    return run_steps(R"(
      - y: all_reduce(sum(x * x), axis=dp)
      - repeat: 4
        as: i
        steps:
          - repeat: 9
            as: j
            steps:
              - y: )" +
                     step)
        .cause.value_or(Cause())
        .iterations;
  };
  CHECK(iterations_of("all_reduce(y + (i * 9 + j >= 25) * rank(tp), axis=tp, op=avg)") == std::vector<int64_t>{2, 7});
  CHECK(iterations_of("sqrt(y * (1 - 2 * (i * 9 + j >= 12)))") == std::vector<int64_t>{1, 3});
}

TEST_CASE("the help for a varying output names the step that may be missing") {
  const auto help_for = [](const std::string& expression) {
    return run_steps("\n      - y: " + expression).diagnostics.at(0).help;
  };
  CHECK(help_for("sum(x, dim=0)").ends_with("check where the program needs an all_reduce over dp"));
  CHECK(help_for("mean(x * x)").ends_with("needs an all_reduce over dp with op=avg"));
  CHECK(help_for("max(x, dim=0)").ends_with("needs an all_reduce over dp with op=max"));
  CHECK(help_for("tanh(x)").ends_with("stated with `assume`"));
}

TEST_CASE("a difference without a pattern mentions `reference`, and a plain factor does not") {
  const auto mentions_reference = [](const std::string& expression) {
    return run_steps("\n      - y: " + expression).diagnostics.at(0).help.find("`reference:`") != std::string::npos;
  };
  CHECK(mentions_reference("all_reduce(tanh(mean(x, dim=0)), op=avg)"));
  CHECK(mentions_reference("assume(x - mean(x, dim=0), dp=sharded(0))"));
  CHECK_FALSE(mentions_reference("all_reduce(mean(x, dim=0))"));
}

TEST_CASE("one wrong number is called a factor only if that is a size of the mesh") {
  const auto names_a_factor = [](const std::string& expression) {
    const Report report = run_steps("\n      - y: " + expression);
    REQUIRE(report.outputs.at(0).ratio);
    return report.outputs[0].detail.find("constant factor") != std::string::npos;
  };
  CHECK(names_a_factor("all_reduce(mean(x), axis=dp)"));
  CHECK(names_a_factor("all_reduce(sum(x, dim=0), axis=dp) * (size() + 2)"));
  CHECK_FALSE(names_a_factor("all_reduce(sum(x) ** 2, axis=dp)"));
}

TEST_CASE("an input that differs between ranks is the cause, unless it has been broadcast") {
  const auto line_of_cause = [](const std::string& weight) {
    const Report report = run_text(R"(mesh: 2
inputs:
  w: {shape: [3], placement: varying}
steps:
  - per_rank:
      - y: all_reduce(sin()" + weight +
                                   "))\noutputs: [y]\n");
    return report.sources.position(report.cause.value_or(Cause()).span).line;
  };
  CHECK(line_of_cause("w") == 3);
  CHECK(line_of_cause("broadcast(w, root=0)") == 6);
}

TEST_CASE("the ratio is there only when a factor explains the difference") {
  const Report scaled = run_steps("\n      - y: all_reduce(sum(x, dim=0), axis=dp, op=avg)", "bf16");
  CHECK(scaled.outputs.at(0).ratio.value_or(0) == doctest::Approx(0.25).epsilon(1e-9));
  CHECK(!run_steps("\n      - y: all_reduce(sum(x, dim=0) + rank(), axis=dp)").outputs.at(0).ratio);
  CHECK(!run_steps("\n      - y: all_reduce(sum(x, dim=0), axis=dp)").outputs.at(0).ratio);
}

TEST_CASE("a program that cannot run on one device is refused") {
  const Report report = run_case({"", "f32", "\n  - per_rank:\n      - y: embedding(arange(2) + 24 // size(), w)"});
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "refused");
  CHECK(report.diagnostics[0].message.find("cannot run on one device") != std::string::npos);
}

}  // namespace
}  // namespace spmdrun::testing
