// Conditions, logic and indexing, as Python and PyTorch have them.
#include <doctest/doctest.h>

#include <string>
#include <tuple>
#include <vector>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

// `t` counts from 0 to 11, in three rows.
std::string over_counting(const std::string& steps, const std::string& more = "") {
  return "mesh: 2\ninputs:\n  t: {shape: [3, 4], init: arange, placement: replicated}\n" + more + "steps:\n" + steps +
         "\noutputs: [y]\n";
}

std::vector<double> values_of(const std::string& program) {
  const Report report = run_text(program);
  INFO(program, text_of(report));
  REQUIRE(verdict_of(report) == "verified");
  return piece_of(report, "y", 0);
}

bool stays_a_loop(const std::string& program) {
  const auto length = [&](const std::string& count) {
    return check_text(program, {.overrides = {.params = {{"N", count}}}, .list_ir = true}).listing.size();
  };
  return length("20") < length("10") + 100;
}

TEST_CASE("conditions, logic and indexing give Python's values") {
  const std::vector<std::pair<std::string, std::vector<double>>> cases = {
      {"t[1:, ::2].T", {4, 8, 6, 10}},
      {"t[:, -1, None]", {3, 7, 11}},
      {"t[..., 1::2][-1]", {9, 11}},
      {"t[-99:1, 2:99]", {2, 3}},
      {"t[::5, ::3]", {0, 3}},
      {"t[2:1]", {}},
      {"t[None:2, None].mT[1, 1:3]", {5, 6}},
      {"stack(shape(t[None, ..., None, 1:]))", {1, 3, 1, 3}},
      {"stack(shape(t[None].T))", {4, 3, 1}},
      {"reshape(t, [1, 1, 1, 1, 1, 1, 1, 12])[..., ::5]", {0, 5, 10}},
      {"where((t > 4) & ~(t >= 7) | (t == 4), t, 0)[1]", {4, 5, 6, 0}},
      {"t[0] if shape(t, 0) > 2 or false else t[9]", {0, 1, 2, 3}},
      {"t[0, 0] + (0 and 1 // 0) + (2 or 1 // 0) + (3 and 4) + (not 5) + (not [])", {7}},
      {"stack([t[0, 1]] if 0 else [t[0, 2], t[0, 3]])", {2, 3}},
      {"cast(t[0, 1] / 2, i64 if 1 else f32)", {0}},
      {"t[1] if t[0:1, 1] > 0 and not t[0, 0] else t[2]", {4, 5, 6, 7}},
      {"t[0, 0] or t[1, 1]", {5}},
      {"(record(a=t[0], b=1) if t[0, 0] else record(a=t[1], b=2)).a", {4, 5, 6, 7}},
      {"stack([1, 2, 3, 4, 5][-2::-2] + [6, 7, 8][1:9] + [9][1:])", {4, 2, 7, 8}},
  };
  for (const auto& each : cases) CHECK(values_of(over_counting("  - y: " + each.first)) == each.second);
}

TEST_CASE("`is None` tells whether an argument was left out") {
  const std::string functions = "functions:\n  f(x, bias=none):\n    - return: x + bias if bias is not None else -x\n";
  CHECK(values_of(over_counting("  - y: f(t[0], t[1]) + f(t[0])", functions)) == std::vector<double>{4, 5, 6, 7});
}

TEST_CASE("an index is placed as select and narrow are") {
  for (const auto& [indexed, spelt_out] : {std::pair{"rows[3]", "select(rows, 0, 3)"},
                                           {"rows[2:]", "narrow(rows, 0, 2, 2)"},
                                           {"rows[1:3]", "narrow(rows, 0, 1, 2)"},
                                           {"rows[::2]", "narrow(rows, 0, 0, 3)"},
                                           {"rows[:99, 1::2]", "narrow(rows, 1, 1, 3)"},
                                           {"tiles[None, :, 4]", "unsqueeze(select(tiles, 1, 4), 0)"},
                                           {"all_reduce(tops[:, ::2], op=max, axis=a)", "whole"},
                                           {"cols.T", "transpose(cols)"}}) {
    const Report report = run_text(sample(std::string("y: ") + indexed));
    INFO(text_of(report));
    CHECK(outcome_of(report) == outcome_of(run_text(sample(std::string("y: ") + spelt_out))));
    CHECK(verdict_of(report) != "mismatch");
  }
}

TEST_CASE("bounds and conditions may differ by rank") {
  const auto gathered = [](const std::string& piece) {
    return piece_of(run_text("mesh: 2\ninputs:\n  t: {shape: [5], init: arange, placement: replicated}\nsteps:\n"
                             "  - per_rank:\n      - y: all_gather(" +
                             piece + ")\nexpect:\n  y: {placement: replicated}\n"),
                    "y", 1);
  };
  CHECK(gathered("t[3 * rank():3 * rank() + 3]") == std::vector<double>{0, 1, 2, 3, 4});
  CHECK(gathered("t[:1 + 4 * rank():2]") == std::vector<double>{0, 0, 2, 4});
  CHECK(gathered("t[:2] if rank() else t[3:]") == std::vector<double>{3, 4, 0, 1});
  CHECK(gathered("t[1:2] * (rank() > 0 and 3)") == std::vector<double>{0, 3});
}

TEST_CASE("a loop stays a loop only if its slices have one length and are never clamped") {
  // The sums over ten iterations, on the numbers from 0 to 39.
  const std::vector<std::tuple<std::string, bool, double>> cases = {
      {"x[i:i + 2]", true, 100},
      {"x[i * 2:(i + 1) * 2]", true, 190},
      {"x[i % 4 * 10:(i % 4 + 1) * 10:5]", true, 310},
      {"x[i] if i % 3 == 0 and i != 6 else x[1]", true, 19},
      {"x[i] * ((i > 2 and i < 5) | (i == 9))", true, 16},
      {"x[i * 5:i * 5 + 3]", false, 444},
      {"x[4 - i:6 - i]", false, 244},
      {"x[:i]", false, 120},
      {"x[:2] if i % 2 else 1", false, 10},
  };
  for (const auto& [term, is_rolled, total] : cases) {
    const std::string program =
        "mesh: 2\nparams: {N: 10}\ninputs:\n  x: {shape: [40], init: arange, placement: replicated}\nsteps:\n"
        "  - y: 0\n  - repeat: N\n    as: i\n    steps:\n      - y: y + sum(" +
        term + ")\noutputs: [y]\n";
    INFO(program);
    CHECK(values_of(program) == std::vector<double>{total});
    CHECK(stays_a_loop(program) == is_rolled);
  }
}

TEST_CASE("what PyTorch would refuse, or the language lacks, has a remedy") {
  const std::vector<std::tuple<std::string, std::string, std::string>> cases = {
      {"whole > 0 and whole < 1", "bad-argument", "a & b"},
      {"not whole", "bad-argument", "~a"},
      {"whole if whole[0, 0] > 0 else whole[0]", "wrong-type", "the same shape"},
      {"ids & 1", "wrong-type", "no bitwise"},
      {"~ids", "wrong-type", "no bitwise"},
      {"(whole > 0) & whole < 1", "wrong-type", "(a > 1) & (b < 2)"},
      {"whole[ids]", "bad-argument", "embedding(ids, whole)"},
      {"whole[whole > 0]", "bad-argument", "where(whole > 0, whole, 0)"},
      {"whole[true]", "bad-argument", "an index must be a number"},
      {"whole[::-1]", "bad-argument", "flip"},
      {"whole[0, 0, 0]", "index-out-of-range", "too many"},
      {"whole[None, 0, 6]", "index-out-of-range", "dimension 1"},
      {"whole[..., 0, ...]", "bad-argument", "at most one"},
      {"whole.shape[0]", "bad-expression", "shape(whole, 0)"},
      {"whole.grad", "bad-expression", "grad(loss, whole)"},
      {"cast(whole, torch.bfloat16)", "bad-expression", "write bf16"},
      {"all_reduce(terms_ab, op=dist.ReduceOp.SUM)", "bad-expression", "write sum"},
  };
  for (const auto& [expression, code, says] : cases) {
    const Report report = run_text(sample("y: " + expression));
    const std::string text = text_of(report);
    INFO(text);
    CHECK(outcome_of(report) == code);
    CHECK(text.find(says) != std::string::npos);
  }
}

TEST_CASE("a program keeps its own names") {
  CHECK(values_of(over_counting("  - and, if: 2, 3\n  - y: not(t[0]) * and - if",
                                "functions:\n  not(x): [return: 1 - x]\n")) == std::vector<double>{-1, -3, -5, -7});
  CHECK(values_of(over_counting("  - not: t[0, 3]\n  - y: not - 1")) == std::vector<double>{2});
  CHECK(values_of(over_counting("  - leaves, record: t[0, 1], 2\n  - y: map(leaves) + record",
                                "functions:\n  map(x): [return: 5 * x]\n")) == std::vector<double>{7});
}

TEST_CASE("a slice that lacks the rank's offset gets it") {
  const std::string program = R"(mesh: 2
inputs:
  x: {shape: [8], placement: sharded(0)}
  gains: {shape: [8], placement: replicated}
steps:
  - w: record(gains=gains)
  - per_rank:
      - y: all_gather(x * w.gains[:shape(x, 0)])
outputs: [y]
)";
  const Report report = run_text(program, {.fix_search = {.seconds = 60}});
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "mismatch");
  const std::string mended = with_fix(report, *report.first_error());
  CHECK(mended.find("w.gains[rank() * shape(x, 0):(rank() + 1) * shape(x, 0)]") != std::string::npos);
  CHECK(verdict_of(run_text(mended)) == "verified");
}

TEST_CASE("the search for a fix keeps the meaning of a condition") {
  const std::string program = R"(mesh: 2
inputs:
  x: {shape: [8], placement: sharded(0)}
functions:
  total(x):
    - per_rank:
        - return: all_reduce(mean(x) if size() > 1 else mean(x[:]))
steps:
  - y: map(total, record(a=x)).a
outputs: [y]
)";
  const Report report = run_text(program, {.fix_search = {.seconds = 60}});
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "mismatch");
  REQUIRE_FALSE(report.first_error()->fix.empty());
  CHECK(verdict_of(run_text(with_fix(report, *report.first_error()))) == "verified");
}

}  // namespace
}  // namespace spmdrun::testing
