// Params, inputs, functions and expectations.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cstring>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("numbers have Python's meaning") {
  for (const auto& [expression, value] : {std::pair{"7 // -2", -4.0},
                                          {"-7 % 3", 2},
                                          {"2 ** -1", 0.5},
                                          {"-2 ** 2", -4},
                                          {"sqrt(9) + (1 < 2)", 4},
                                          {"clamp(5, 0, 3)", 3},
                                          {"len([0] * 3 + [1])", 4},
                                          {"0 + [4, 5, 6][-1]", 6}}) {
    const std::string text = expression;
    INFO(text);
    CHECK(piece_of(run_text(fmt::format("mesh: 1\nsteps:\n  - y: {}\noutputs: [y]\n", expression)), "y", 0) ==
          std::vector{value});
  }
}

TEST_CASE("params see the real mesh, and the command line overrides them in order") {
  RunOptions options;
  options.overrides.mesh = {{"tp", 3}};
  options.overrides.params = {{"B", "2 * N"}};
  const Report report = run_text(R"(mesh: {dp: 2, tp: 2}
params: {N: size(), B: 1, C: B + size(tp)}
inputs:
  x: {shape: [C], init: ones, placement: sharded(0)}
steps:
  - y: all_reduce(sum(x))
outputs: [y]
)",
                                 options);
  CHECK(verdict_of(report) == "verified");
  CHECK(piece_of(report, "y", 5) == std::vector{15.0});
}

TEST_CASE("an override must name what the program has") {
  const std::string program = "mesh: {dp: 2, tp: 2}\nparams: {N: 1}\noutputs: [N]\n";
  std::vector<RunOptions> wrong(4);
  wrong[0].overrides.ranks = 3;
  wrong[1].overrides.mesh = {{"pp", 2}};
  wrong[2].overrides.params = {{"M", "2"}};
  wrong[3].overrides.dtype = DType::kI32;
  for (const RunOptions& options : wrong) CHECK(outcome_of(check_text(program, options)) == "bad-option");
}

TEST_CASE("pieces make a whole as their placement says, or are refused") {
  for (const auto& [input, whole] :
       {std::pair{"pieces: [[[1, 2]], [[3]], [], []], placement: {a: sharded(0), b: sharded(1)}", "[[1, 2, 3]]"},
        {"pieces: [[1], [2], [3], [4, 5]], placement: {b: sharded(0), a: sharded(0)}", "[1, 3, 2, 4, 5]"},
        {"pieces: [null, null, 1, 2], placement: {a: on(1), b: partial(max)}", "2"},
        {"pieces: [[1], [1], [2, 3], [2, 3]], placement: {a: sharded(0)}", "[1, 2, 3]"}}) {
    const std::string placement = std::strstr(input, "placement");
    const Report report = run_text(fmt::format(
        "mesh: {{a: 2, b: 2}}\ninputs:\n  x: {{{}}}\nexpect:\n  x: {{data: {}, {}}}\n", input, whole, placement));
    INFO(text_of(report));
    CHECK(verdict_of(report) == "verified");
  }
  for (const auto& [input, code] : {std::pair{"pieces: [1, 2, 3], placement: partial", "bad-input"},
                                    {"pieces: [1, 2]", "bad-input"},
                                    {"pieces: [1, null], placement: partial", "bad-input"},
                                    {"pieces: [1, 2], placement: replicated", "bad-input"},
                                    {"pieces: [[1], [2, 3]], placement: partial", "pieces-do-not-fit"},
                                    {"pieces: [[1], []], placement: partial", "pieces-do-not-fit"},
                                    {"pieces: [[[1]], [2]], placement: sharded(0)", "pieces-do-not-fit"},
                                    {"data: [1.5], dtype: i32", "bad-input"},
                                    {"data: [256], dtype: u8", "bad-input"},
                                    {"shape: [2], dtype: i64", "bad-input"},
                                    {"shape: [2], init: randint, high: 0", "bad-input"},
                                    {"shape: [-2]", "bad-input"},
                                    {"shape: [rank()]", "per-rank-only"},
                                    {"shape: [2], placement: sharded(1)", "bad-placement"},
                                    {"shape: [2], placement: on(2)", "bad-placement"}}) {
    const std::string text = input;
    INFO(text);
    CHECK(outcome_of(check_text(fmt::format("mesh: 2\ninputs:\n  x: {{{}}}\noutputs: [x]\n", input))) == code);
  }
}

TEST_CASE("an input that does not fit its type is refused on its line") {
  const auto program = [](const char* input) {
    return fmt::format("mesh: 2\ninputs:\n  x: {{{}}}\nsteps:\n  - y: x > 0\noutputs: [y]\n", input);
  };
  RunOptions in_f16;
  in_f16.overrides.dtype = DType::kF16;
  for (const char* input :
       {"data: [1, 131072]", "data: -65520.0", "pieces: [[1], [1e5]], placement: sharded(0)", "data: 1e39, dtype: f32",
        "data: 3.4e38, dtype: bf16", "shape: [300, 300], init: arange", "shape: [257], init: arange, dtype: u8",
        "shape: [2], init: uniform, high: 1e5", "shape: [2], init: uniform, low: -1e5",
        "shape: [2], init: randint, high: 100000, dtype: f16", "shape: [2], std: 1e5", "shape: [1000], std: 40000"}) {
    const Report report = run_text(program(input), in_f16);
    INFO(input, "\n", text_of(report));
    REQUIRE(verdict_of(report) == "refused");
    CHECK(report.first_error()->code == ErrorCode::kBadInput);
    CHECK(report.sources.position(report.first_error()->span).line == 3);
  }
  for (const char* input :
       {"data: [65519, -inf, inf]", "data: 131072, dtype: bf16", "shape: [256], init: arange, dtype: u8",
        "shape: [2], init: uniform, high: 65504", "shape: [8], std: 10000"}) {
    INFO(input);
    CHECK(verdict_of(run_text(program(input), in_f16)) == "verified");
  }
}

TEST_CASE("functions take keywords, defaults and options, and may hold per_rank code") {
  const Report report = run_text(R"(mesh: {dp: 2, tp: 2}
inputs:
  x: {data: [1, 2, 3, 4], placement: {tp: sharded(0)}}
functions:
  total(v, over, scale=1):
    - per_rank:
        - return: all_reduce(sum(v), axis=over) * scale, shape(v, 0)
steps:
  - mean, rank: total(x, scale=0.25, over=tp)
  - y: all_reduce(mean(x), axis=tp) * mean
expect:
  mean: {data: 2.5, placement: replicated}
  y: {data: 6.25}
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("the global norm counts a sharded tensor's blocks, and a replicated tensor once") {
  const Report report = run_text(sample("y: global_norm([whole, rows, tiles, last])"));
  CHECK(verdict_of(report) == "verified");
  CHECK(report.total_calls() == 2);
}

TEST_CASE("a wrong shape or placement in expect is refused before the run") {
  for (const char* expectation : {"shape: [2]", "placement: replicated", "pieces: [1, 2, 3]"}) {
    const std::string program = fmt::format(
        "mesh: 2\ninputs:\n  x: {{shape: [4], placement: sharded(0)}}\nexpect:\n  x: {{{}}}\n", expectation);
    CHECK(outcome_of(check_text(program)) == "unmet-expectation");
  }
}

}  // namespace
}  // namespace spmdrun::testing
