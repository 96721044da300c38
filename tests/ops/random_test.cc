// Random steps: what a draw depends on, and how the draws are distributed. Each has a fixed seed.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

using Draws = std::vector<double>;

std::string random_program(const std::string& steps, const std::string& rest = "outputs: [y]") {
  return fmt::format("mesh: 3\ninputs:\n  x: {{shape: [7, 9], placement: sharded(0)}}\nsteps:{}\n{}\n", steps, rest);
}

Report verified_report(const std::string& program, const RunOptions& options = {}) {
  Report report = run_text(program, options);
  INFO(program, text_of(report));
  REQUIRE(verdict_of(report) == "verified");
  return report;
}

Draws draws_of(const std::string& program, const RunOptions& options = {}) {
  return piece_of(verified_report(program, options), "y", 0);
}

// Of two samples of U(0, 1), the second shifted by `lag`: their correlation, in standard errors.
double correlation_score(const Draws& a, const Draws& b, size_t lag = 0) {
  double total = 0;
  for (size_t i = lag; i < a.size(); ++i) total += 12 * (a[i - lag] - 0.5) * (b[i] - 0.5);
  return std::fabs(total) / std::sqrt(static_cast<double>(a.size() - lag));
}

// The Kolmogorov-Smirnov statistic against U(0, 1). It exceeds 1.95 once in a thousand samples.
double distance_from_uniform(Draws draws) {
  std::ranges::sort(draws);
  const auto count = static_cast<double>(draws.size());
  double most = 0;
  for (size_t i = 0; i < draws.size(); ++i) most = std::max(most, std::fabs(draws[i] - static_cast<double>(i) / count));
  return most * std::sqrt(count);
}

TEST_CASE("every placement draws the same values") {
  const auto on = [](const std::string& mesh, const std::string& placement, const std::string& whole) {
    return draws_of(fmt::format(R"(mesh: {}
inputs:
  x: {{shape: [5, 1, 7], init: ones, placement: {}}}
steps:
  - drawn: rand_like(x) + 2 * dropout(x, 0.5)
  - y: {}(drawn)
outputs: [y]
)",
                                mesh, placement, whole));
  };
  const Draws one_device = on("1", "replicated", "detach");
  CHECK(on("4", "replicated", "detach") == one_device);
  CHECK(on("3", "on(2)", "replicate") == one_device);
  for (const char* placement : {"sharded(0)", "sharded(1)", "sharded(2)"})
    CHECK(on("4", placement, "all_gather") == one_device);
  for (const char* placement :
       {"{a: sharded(0), b: sharded(2)}", "{a: sharded(2), b: sharded(2)}", "{b: sharded(0), a: sharded(0)}"})
    CHECK(on("{a: 2, b: 3}", placement, "all_gather") == one_device);
}

TEST_CASE("draws are independent between calls, callers, leaves, iterations, seeds and neighbours") {
  const std::string program = R"(mesh: 1
inputs:
  x: {shape: [100, 100]}
functions:
  draw(t):
    - return: rand_like(t)
steps:
  - all: [rand_like(x), rand_like(x), draw(x), draw(x)]
  - all: all + map(draw, [x, x]) + map(rand_like, [x, x])
  - repeat: 2
    steps:
      - repeat: 2
        steps:
          - all: all + [draw(x)]
  - y: stack(all)
outputs: [y]
)";
  std::vector<Draws> samples;
  for (const uint64_t seed : {0, 1}) {
    const Draws all = draws_of(program, {.overrides = {.seed = seed}});
    for (auto first = all.begin(); first != all.end(); first += 10000) samples.emplace_back(first, first + 10000);
  }
  REQUIRE(samples.size() == 24);
  // Of these 924 scores, one would pass 4.5 about once in 160 trials.
  constexpr double kMaxScore = 4.5;
  for (size_t i = 0; i < samples.size(); ++i) {
    CHECK(distance_from_uniform(samples[i]) < 1.95);
    for (const size_t lag : {1, 2, 100, 101}) CHECK(correlation_score(samples[i], samples[i], lag) < kMaxScore);
    for (size_t j = 0; j < i; ++j) {
      CHECK(correlation_score(samples[i], samples[j]) < kMaxScore);
      CHECK(correlation_score(samples[i], samples[j], 1) < kMaxScore);
      CHECK(correlation_score(samples[j], samples[i], 1) < kMaxScore);
    }
  }
}

TEST_CASE("randn_like is normal, and dropout keeps its share") {
  const auto of = [](const std::string& call) {
    return draws_of(fmt::format("mesh: 1\nsteps:\n  - x: ones([40000])\n  - y: {}\noutputs: [y]", call));
  };
  Draws normal = of("randn_like(x)");
  for (double& draw : normal) draw = std::erfc(-draw / std::numbers::sqrt2) / 2;
  CHECK(distance_from_uniform(normal) < 1.95);
  CHECK(correlation_score(normal, normal, 1) < 4);

  const Draws dropped = of("dropout(x, 0.2)");
  const auto zeros = std::ranges::count(dropped, 0);
  CHECK(std::abs(zeros - 8000) < 4 * 80);  // 80 is the binomial's standard deviation
  CHECK(std::ranges::count(dropped, 1.25) == 40000 - zeros);
  CHECK(of("dropout(x, 0)") == Draws(40000, 1));
  CHECK(of("dropout(x, 0.9, training=false)") == Draws(40000, 1));
  CHECK(of("dropout(x, 1)") == Draws(40000, 0));
}

TEST_CASE("the type changes no mask, and only the last bits of a draw") {
  const std::string mask = random_program("\n  - y: dropout(x, 0.3) != 0");
  const std::string uniform = "mesh: 1\nsteps:\n  - y: rand_like(zeros([3000]))\noutputs: [y]";
  const Draws exact = draws_of(uniform, {.overrides = {.dtype = DType::kF64}});
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
    const RunOptions options = {.overrides = {.dtype = dtype}};
    CHECK(draws_of(mask, options) == draws_of(mask, {.overrides = {.dtype = DType::kF64}}));
    Draws cut = exact;
    for (double& draw : cut) draw -= std::fmod(draw, unit_roundoff(dtype));
    CHECK(draws_of(uniform, options) == cut);
    verified_report(random_program("\n  - y: randn_like(x)"), options);
  }
}

TEST_CASE("a loop with draws stays a loop, and draws what it would if it were written out") {
  const auto looping = [](int count, const std::string& more) {
    return random_program(fmt::format(R"(
  - y: x
  - repeat: {}
    as: i
    steps:
      - repeat: 5
        steps:
          - y: y / 2 + dropout(x) + rand_like(x){})",
                                      count, more));
  };
  // A shape that depends on the counter has the outer loop written out.
  CHECK(draws_of(looping(6, "")) == draws_of(looping(6, "\n      - unused: zeros([i])")));
  CHECK(verdict_of(check_text(looping(1000000, ""))) == "checked");
}

TEST_CASE("a draw may decide a branch, and each branch draws in a loop what it would if that were written out") {
  const auto branching = [](const std::string& more) {
    return random_program(fmt::format(R"(
  - y: x
  - repeat: 12
    as: i
    steps:
      - if: rand_like(ones([])) < 0.5
        steps:
          - y: y + dropout(x)
        else:
          - y: y - dropout(x, 0.1){})",
                                      more));
  };
  CHECK(draws_of(branching("")) == draws_of(branching("\n      - unused: zeros([i])")));
}

TEST_CASE("the gradient of dropout has its mask, also when that is drawn again") {
  for (const char* wrapper : {"recompute", ""}) {
    verified_report(random_program(fmt::format(R"(
  - repeat: 5
    steps:
      - x: x + 1
      - y: {}(dropout(x, 0.3))
      - dx: grad(sum(y * y), x))",
                                               wrapper),
                                   "outputs: [y]\nexpect: {dx: {equals: 2 * y / 0.7}}"));
  }
}

TEST_CASE("other edits leave the draws alone, and a reference can repeat them") {
  const Draws plain = draws_of(random_program("\n  - y: dropout(x)"));
  CHECK(draws_of(random_program("\n  - unused: rand_like(2 * x)\n  - z: 1 * dropout(x + 0)\n  - y: z")) == plain);
  CHECK(draws_of(random_program("\n  - y: dropout(x)", "reference:\n  - y: dropout(x)\noutputs: [y]")) == plain);
  CHECK(draws_of("seed: 1\n" + random_program("\n  - y: dropout(x)")) != plain);

  const Report report = run_text(random_program(R"(
  - per_rank:
      - h: dropout(x)
      - y: sum(h, dim=0) * rand_like(zeros([9])))"),
                                 {.fix_search = {.seconds = 60}});
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "mismatch");
  REQUIRE_FALSE(report.first_error()->fix.empty());
  verified_report(with_fix(report, *report.first_error()));
}

TEST_CASE("per_rank code draws for a value whose placement is known, and is refused for a varying one") {
  verified_report(random_program(R"(
  - per_rank:
      - h: dropout(assume(tanh(x), sharded(0))) + randn_like(x)
      - terms: dropout(assume(sum(h, dim=0), partial))
      - y: all_reduce(dropout(terms, training=false)))"));
  for (const char* steps :
       {"\n  - per_rank:\n      - y: dropout(2 * x)", "\n  - per_rank:\n      - y: rand_like(2 * x)",
        "\n  - per_rank:\n      - h: 2 * x\n  - y: randn_like(h)"}) {
    const Report report = check_text(random_program(steps));
    INFO(text_of(report));
    REQUIRE(codes_of(report) == std::vector<std::string>{"random-on-varying"});
    CHECK(report.first_error()->help.find("assume(") != std::string::npos);
  }
  // Every rank would add the same noise to its own row.
  CHECK(verdict_of(run_text(random_program(R"(
  - per_rank:
      - rows: narrow(all_gather(x), 0, 6 // size() * rank(), 6 // size())
      - y: all_gather(rows + randn_like(zeros([6 // size(), 9]))))"))) == "mismatch");
}

TEST_CASE("a random step refuses a wrong probability or type") {
  for (const auto& [call, code] : {std::pair{"dropout(x, 1.5)", "bad-argument"},
                                   {"dropout(x, -0.1)", "bad-argument"},
                                   {"dropout(x, x)", "bad-argument"},
                                   {"dropout(x > 0)", "wrong-type"},
                                   {"rand_like(arange(3))", "wrong-type"},
                                   {"randn_like(x, dtype=f8e4m3)", "wrong-type"}}) {
    const std::string step = std::string("\n  - y: ") + call;
    CAPTURE(step);
    CHECK(codes_of(check_text(random_program(step))) == std::vector<std::string>{code});
  }
}

}  // namespace
}  // namespace spmdrun::testing
