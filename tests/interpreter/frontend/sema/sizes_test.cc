// What size() and the params that use it mean on one device.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

// `g` is the right gradient, and `rest` starts on line 15.
std::string with_gradient(const std::string& params, const std::string& x, const std::string& rest) {
  return fmt::format(R"(mesh: {{dp: 4, tp: 2}}
params: {{{}}}
inputs:
  x: {{{}, placement: {{dp: sharded(0)}}}}
  w: {{shape: [3], placement: replicated}}
functions:
  ranks():
    - return: size(dp)
  scaled(t, by):
    - return: t * by
  half(n):
    - return: n / 2
steps:
  - g: all_reduce(grad(mean(tanh(x @ w)), w), axis=dp)
  - {}
outputs: [y]
)",
                     params, x, rest);
}

std::string result_of(const Report& report) {
  return verdict_of(report) == "refused" ? name_of(report.first_error()->code) : verdict_of(report);
}

int line_of(const Report& report, Span span) { return report.sources.position(span).line; }

TEST_CASE("a second division by the number of ranks is a mismatch, however that number is written") {
  for (const auto& [params, step] : {std::pair{"", "y: g / size()"},
                                     {"", "y: g / size(tp)"},
                                     {"N: size()", "y: g / N"},
                                     {"N: size(dp), S: 1 / N", "y: g * S"},
                                     {"RATE: 0.1 / ranks()", "y: w - RATE * g"}}) {
    const Report report = run_text(with_gradient(params, "shape: [8, 3]", step));
    INFO(text_of(report));
    CHECK(verdict_of(report) == "mismatch");
  }
}

TEST_CASE("a param may average what the ranks have summed") {
  const Report report = run_text(with_gradient("SHARE: 1 / size(dp)", "shape: [8, 3]",
                                               "per_rank:\n      - y: all_reduce(mean(x), axis=dp) * SHARE"));
  CHECK(verdict_of(report) == "verified");
  CHECK(report.diagnostics.empty());
}

TEST_CASE("each key of an input makes the params keep their values") {
  for (const char* x : {"shape: [2 * N, 3]", "shape: [2 * size(dp), 3]", "shape: [ROWS, 3]", "shape: [ranks(), 3]",
                        "shape: [8, 3], std: 1 / N", "shape: [8, 3], init: uniform, low: -N",
                        "shape: [8, 3], init: uniform, high: size()"}) {
    const Report report = check_text(with_gradient("N: size(dp), ROWS: 2 * N", x, "y: g / N"));
    INFO(text_of(report));
    CHECK(result_of(report) == "constant-size");
  }
  for (const char* other : {"count: N, shape: [1]", "data: 1, placement: on(N - 1)"}) {
    const std::string program = fmt::format(
        "mesh: 2\nparams: {{N: size()}}\ninputs:\n  x: {{data: 1}}\n  other: {{{}}}\nsteps:\n  - y: x / N\noutputs: "
        "[y]\n",
        other);
    CHECK(result_of(check_text(program)) == "constant-size");
  }
  RunOptions options;
  options.overrides.params = {{"ROWS", "2 * size(dp)"}};
  const std::string program = with_gradient("N: size(dp), ROWS: 8", "shape: [ROWS, 3]", "y: g / N");
  CHECK(result_of(check_text(program)) == "checked");
  CHECK(result_of(check_text(program, options)) == "constant-size");
}

TEST_CASE("params keep their values axis by axis") {
  const auto result = [](const char* params, const char* step) {
    return result_of(run_text(with_gradient(params, "shape: [2 * size(dp), 3]", step)));
  };
  CHECK(result("T: size(tp)", "y: g / T") == "mismatch");
  CHECK(result("N: size()", "y: g / N") == "constant-size");
  CHECK(result("N: size(dp) * size(tp)", "y: g / N") == "constant-size");
  CHECK(result("B: 2 * size(dp)", "y: g / B") == "verified");
  // N is 8 on the mesh, and 4 on one device.
  CHECK(result("N: size()", "y: N // size(tp)") == "verified");
}

constexpr const char* kSizes = "N: size(dp), M: N, S: 1 / M, R: 1.0 / size(), P: N ** -1, BOTH: [3, N], B: 2 * N";

TEST_CASE("a param that keeps the number of ranks is refused at the step where it scales a tensor") {
  for (const auto& [steps, line] : {std::pair{"y: g / N", 15},
                                    {"y: M * g", 15},
                                    {"y: g * S", 15},
                                    {"y: g * R", 15},
                                    {"y: g * P", 15},
                                    {"y: g / BOTH[1]", 15},
                                    {"y: w - 0.1 / N * g", 15},
                                    {"y: g / -(2 * N)", 15},
                                    {"y: g / cast(N, f32)", 15},
                                    {"rate: 0.1 / N\n  - y: rate * g", 16},
                                    {"y: g * half(N)", 15},
                                    {"y: scaled(g, by=S)", 10},
                                    {"y: sgd(w, g, 0, lr=0.1 / N)", 15},
                                    {"per_rank:\n      - y: all_reduce(mean(x), axis=dp) / N", 16},
                                    {"a, b, c: 1, 1, 1\n  - repeat: 50\n    steps:\n      - y: g * a\n"
                                     "      - a, b, c: b, c, S",
                                     18}}) {
    const Report report = check_text(with_gradient(kSizes, "shape: [B, 3]", steps));
    const std::string context = fmt::format("{}\n{}", steps, text_of(report));
    INFO(context);
    REQUIRE(result_of(report) == "constant-size");
    CHECK(line_of(report, report.first_error()->span) == line);
    CHECK(report.first_error()->help.find("shape(x, 0)") != std::string::npos);
  }
}

TEST_CASE("such a param may count, shape and index") {
  for (const char* steps : {"y: g / B", "y: g / shape(x, 0)", "y: g * (B // N)", "y: arange(3) + 2 * N",
                            "y: ones([2 * N])", "y: select(arange(8), 0, N)", "N: 3\n  - y: g / N",
                            "y: g\n  - repeat: 2 * N\n    as: i\n    steps:\n      - y: y * (i + 1)"}) {
    const Report report = run_text(with_gradient(kSizes, "shape: [B, 3]", steps));
    INFO(text_of(report));
    CHECK(verdict_of(report) == "verified");
    CHECK(report.diagnostics.empty());
  }
}

TEST_CASE("padding to a multiple of the ranks is not on one device") {
  const auto padded = [](const char* filler) {
    return fmt::format(R"(mesh: 4
params: {{WIDE: (6 + size() - 1) // size() * size()}}
inputs:
  x: {{shape: [6], placement: replicated}}
steps:
  - y: logsumexp(where(arange(WIDE) < 6, pad(x, 0, 0, WIDE - 6), {}))
outputs: [y]
)",
                       filler);
  };
  CHECK(verdict_of(run_text(padded("0"))) == "mismatch");
  CHECK(verdict_of(run_text(padded("-inf"))) == "verified");
}

TEST_CASE("a param that breaks on one device is refused if a step uses it, with the ways out") {
  for (const char* step : {"y: g * HOPS", "y: reshape(ones([4]), [P])"}) {
    const Report report = check_text(with_gradient("P: size(dp), HOPS: 1 / (P - 1)", "shape: [8, 3]", step));
    INFO(text_of(report));
    REQUIRE(result_of(report) == "not-on-one-device");
    for (const char* word : {"P and HOPS", "literal", "`reference:`"})
      CHECK(report.first_error()->help.find(word) != std::string::npos);
  }
  CHECK(result_of(check_text(with_gradient("HOPS: 1 / (size() - 1)", "shape: [8, 3]", "y: g"))) == "checked");
}

}  // namespace
}  // namespace spmdrun::testing
