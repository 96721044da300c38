// The ranks and the reference treat loops alike, so a loop is compared here with its steps written out.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

constexpr const char* kStart = R"(mesh: 2
dtype: f64
inputs:
  x: {shape: [8, 3], std: 0.5, placement: replicated}
  w0: {shape: [3], std: 0.5, placement: replicated}
steps:
  - w, v, y, n, list: w0, w0 * 2, 0, 1, []
)";

struct LoopCase {
  std::vector<std::string> body;
  const char* after;
  bool stays_a_loop;
};

std::string program_of(const LoopCase& loop, bool written_out) {
  constexpr int kCount = 7;
  std::string program = kStart;
  if (!written_out) program += fmt::format("  - repeat: {}\n    as: i\n    steps:\n", kCount);
  for (int i = 0; i < (written_out ? kCount : 1); ++i) {
    if (written_out) program += fmt::format("  - i: {}\n", i);
    for (const std::string& step : loop.body) program += fmt::format("{}  - {}\n", written_out ? "" : "    ", step);
  }
  return program + fmt::format("  - y: {}\noutputs: [y]\n", loop.after);
}

TEST_CASE("a loop gives what its steps written out give, and stays a loop where it can") {
  for (const LoopCase& loop : std::initializer_list<LoopCase>{
           {{"y: y + w * 0.9 ** i"}, "y", true},
           {{"w, v: v, w + v"}, "w", true},
           {{"w, v, y: v, y + w, w"}, "w + 2 * v + 3 * y", true},
           {{"n: n * 2", "k: i % 3", "y: y + w * (n + k)"}, "y * n + k + i", true},
           {{"n: n / 2", "y: y + n"}, "y", true},
           {{"y: y + select(x, 0, -i)", "v: v + sum(narrow(x, 0, i, 2))"}, "y * v", true},
           {{"y: y + sum(narrow(x, 0, 0, i))"}, "y", false},
           {{"n: n + 1"}, "sum(narrow(x, 0, 0, n))", false},
           {{"list: list + [w * i]"}, "stack(list)", false},
           {{"w: concat([w, v])"}, "w", false},
           {{"y: y + [w, v][i % 2]"}, "y", false},
           {{"y: y + w * 2 ** (i - 3)"}, "y", false},
           {{"w: w - 0.1 * grad(sum(sin(x @ w)), w)"}, "w", true},
           {{"y: y + grad(sum(sin(x @ w0 + i)), w0)"}, "y", true},
           {{"g, h: grad(sum(sin(w * v)), w, v)", "w, v: w - g, v - h"}, "w + v", true},
           {{"w: sin(w)"}, "grad(sum(w), w0)", false},
           {{"y: sin(y + w0)"}, "grad(sum(y), w0)", false},
           {{"w: sin(w)", "y: y + grad(sum(w), w0)"}, "y", false},
           {{"y: y + grad(sum(w * v), w)", "w: sin(w)", "v: w * w"}, "y", false},
           {{"y: y + grad(sum(w * v), w)", "w: sin(w)", "v: w"}, "y", false},
           {{"y: y + grad(sum(w * w0), w0)", "w, v, n: v, n + v * 0, sin(w0)"}, "y", false},
       }) {
    RunOptions options;
    options.list_ir = true;
    const std::string program = program_of(loop, false);
    const Report report = run_text(program);
    INFO(program, text_of(report));
    REQUIRE(verdict_of(report) == "verified");
    const std::vector<double> got = piece_of(report, "y", 0);
    const std::vector<double> want = piece_of(run_text(program_of(loop, true)), "y", 0);
    REQUIRE(got.size() == want.size());
    for (size_t i = 0; i < got.size(); ++i) CHECK(got[i] == doctest::Approx(want[i]).epsilon(1e-12));
    CHECK((check_text(program, options).listing.find("= for ") != std::string::npos) == loop.stays_a_loop);
  }
}

TEST_CASE("the graph and the memory of a long training run are those of a short one") {
  const auto checked = [](int steps) {
    RunOptions options;
    options.list_ir = true;
    return check_text(fmt::format(R"({}  - m, v: 0, 0
  - repeat: {}
    as: i
    steps:
      - g: 0
      - repeat: 4
        as: batch
        steps:
          - g: g + grad(mean((narrow(x, 0, 2 * batch, 2) @ w - 1) ** 2), w)
      - w, m, v: adamw(w, clip_by_global_norm([g], 1)[0], m, v, i + 1, 0.01)
outputs: [w]
)",
                                  kStart, steps),
                      options);
  };
  const Report few = checked(100);
  const Report many = checked(100'000);
  REQUIRE(verdict_of(many) == "checked");
  CHECK(many.listing.size() < few.listing.size() + 10);
  CHECK(many.peak_bytes == few.peak_bytes);
}

TEST_CASE("a fault in a late iteration is refused before the run") {
  for (const auto& [step, code] :
       {std::pair{"y: y + select(x, 0, i)", "index-out-of-range"}, {"y: y + w * (1 / (i - 50))", "bad-arithmetic"}}) {
    CHECK(codes_of(check_text(fmt::format("{}  - repeat: 99\n    as: i\n    steps:\n      - {}\noutputs: [y]\n", kStart,
                                          step))) == std::vector<std::string>{code});
  }
}

TEST_CASE("runaway loops and calls are refused") {
  for (const char* step :
       {"list: list + [w]", "list: list + list + [w]", "list: [list]", "y: narrow(x, 0, 0, i % 2)"}) {
    const Report report = check_text(
        fmt::format("{}  - repeat: 10 ** 12\n    as: i\n    steps:\n      - {}\noutputs: [y]\n", kStart, step));
    CHECK(codes_of(report) == std::vector<std::string>{"too-big"});
  }
  std::string doubling = "mesh: 1\nfunctions:\n  f0(n):\n    - return: n + 1\n";
  for (int i = 1; i < 60; ++i) doubling += fmt::format("  f{0}(n):\n    - return: f{1}(n) - f{1}(n)\n", i, i - 1);
  CHECK(codes_of(check_text(doubling + "steps:\n  - y: f59(0)\noutputs: [y]\n")) ==
        std::vector<std::string>{"too-big"});
}

}  // namespace
}  // namespace spmdrun::testing
