// Options at the edge of their range, with PyTorch's meaning.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

Report run_step(const std::string& expression, const std::string& expectation) {
  return run_text(fmt::format(R"(mesh: 2
inputs:
  m: {{data: [[1, 7, 3], [4, 5, 10]], placement: replicated}}
  s: {{data: 3, placement: replicated}}
  bounds: {{data: [2, inf, 6], placement: replicated}}
functions:
  is_nan(t):
    - return: cast(t != t, i64)
steps:
  - gap: inf - inf
  - gaps: bounds + 0 * bounds
  - y: {}
expect:
  y: {{{}}}
)",
                              expression, expectation));
}

void check_gives(const std::string& expression, const std::string& shape, const std::string& data) {
  const Report report = run_step(expression, fmt::format("shape: {}, data: {}", shape, data));
  INFO(expression, "\n", text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("argmax of a whole tensor can keep its dimensions") {
  check_gives("argmax(m, keepdim=true)", "[1, 1]", "[[5]]");
  check_gives("argmax(s, keepdim=true)", "[]", "0");
}

TEST_CASE("an empty list reduces all dimensions, and squeezes none") {
  check_gives("sum(m, dim=[])", "[]", "30");
  check_gives("mean(m, dim=[], keepdim=true)", "[1, 1]", "[[5]]");
  check_gives("max(m, dim=[]) - min(m, dim=[])", "[]", "9");
  check_gives("var(m, dim=[])", "[]", "10");
  check_gives("squeeze(unsqueeze(s, 0), dim=[])", "[1]", "[3]");
}

TEST_CASE("a scalar has the dimensions 0 and -1, and no others") {
  for (const auto& [call, value] : {std::pair{"sum(s, {})", "3"},
                                    {"mean(s, [{}], keepdim=true)", "3"},
                                    {"max(s, {})", "3"},
                                    {"min(s, {})", "3"},
                                    {"var(s, {}, correction=0)", "0"},
                                    {"logsumexp(s, {})", "3"},
                                    {"argmax(s, {})", "0"},
                                    {"argmax(s, {}, keepdim=true)", "0"},
                                    {"cumsum(s, {})", "3"},
                                    {"softmax(s, {})", "1"},
                                    {"log_softmax(s, {})", "0"},
                                    {"topk(s, 1, {})[0]", "3"},
                                    {"topk(s, 1, {})[1]", "0"},
                                    {"take_along_dim(s, 0, {})", "3"},
                                    {"index_add(s, {}, 0, s)", "6"},
                                    {"squeeze(s, {})", "3"},
                                    {"transpose(s, 0, {})", "3"},
                                    {"grad(cumsum(s * s, {}), s)", "6"}}) {
    for (const int dim : {0, -1}) check_gives(fmt::format(fmt::runtime(call), dim), "[]", value);
    for (const int dim : {1, -2}) {
      const std::string step = fmt::format(fmt::runtime(call), dim);
      INFO(step);
      CHECK(codes_of(run_step(step, "shape: []")).at(0) == "bad-argument");
    }
  }
  for (const char* call : {"shape(s, 0)", "select(s, 0, 0)", "permute(s, [0])", "concat([s, s])"}) {
    INFO(call);
    CHECK(verdict_of(run_step(call, "shape: []")) == "refused");
  }
}

TEST_CASE("a bound of clamp that is NaN gives NaN, and no gradient") {
  check_gives("sum(is_nan(clamp(m, min=gap)))", "[]", "6");
  check_gives("sum(is_nan(clamp(m, 0, gap)))", "[]", "6");
  check_gives("is_nan(clamp(m, gaps, 8))", "[2, 3]", "[[0, 1, 0], [0, 1, 0]]");
  check_gives("grad(sum(clamp(m, min=gaps)), m)", "[2, 3]", "[[0, 0, 0], [1, 0, 1]]");
}

}  // namespace
}  // namespace spmdrun::testing
