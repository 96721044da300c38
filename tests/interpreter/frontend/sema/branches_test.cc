// The ranks and the reference treat branches alike, so a branch of the IR is compared here with steps that are written
// out, where each condition is known and only picks its steps.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

#include "tests/common/programs.h"
#include "tests/common/samples.h"

namespace spmdrun::testing {
namespace {

// `I` stands for the iteration in a condition.
constexpr const char* kBranchStart = R"yaml(mesh: 2
dtype: f64
inputs:
  x: {shape: [5, 3], std: 0.5, placement: sharded(0)}
  w0: {shape: [3], std: 0.5, placement: replicated}
  t: {shape: [9], init: arange, placement: replicated}
functions:
  f(a, k):
    - if: k % 2 == 0
      steps:
        - a: tanh(a) * all_reduce(mean(shard(a) ** 2))
      else:
        - a: a * 0.9
    - return: sin(a)
steps:
  - w, v, y, n, p, list: w0, w0 * 2, 0, 1, zeros([3]), []
)yaml";

enum class Decider : uint8_t { kWrittenOut, kIndex, kTensor };

std::string branching_program(const Texts& body, const std::string& after, Decider decider) {
  constexpr int kCount = 9;
  const bool is_written_out = decider == Decider::kWrittenOut;
  std::string program = kBranchStart;
  if (!is_written_out) program += fmt::format("  - repeat: {}\n    as: i\n    steps:\n", kCount);
  for (int i = 0; i < (is_written_out ? kCount : 1); ++i) {
    if (is_written_out) program += fmt::format("  - i: {}\n", i);
    for (const std::string& line : body) {
      program += is_written_out ? "  " : "      ";
      for (const char c : line) program += c != 'I' ? std::string(1, c) : decider == Decider::kTensor ? "t[i]" : "i";
      program += "\n";
    }
  }
  return program + fmt::format("  - y: {}\noutputs: [y]\n", after);
}

Report run_like_written_out(const Texts& body, const std::string& after, Decider decider) {
  const std::string program = branching_program(body, after, decider);
  Report report = run_text(program, {.itemize = true, .timeline = true, .page = true});
  INFO(program, text_of(report));
  REQUIRE(verdict_of(report) == "verified");
  const std::vector<double> got = piece_of(report, "y", 0);
  const std::vector<double> want = piece_of(run_text(branching_program(body, after, Decider::kWrittenOut)), "y", 0);
  REQUIRE(got.size() == want.size());
  for (size_t i = 0; i < got.size(); ++i) CHECK(got[i] == doctest::Approx(want[i]).epsilon(1e-12));
  return report;
}

bool has_a_loop(const std::string& program) { return has(check_text(program, {.list_ir = true}).listing, "= for "); }

TEST_CASE("a branch gives and sends what its steps written out do, and its loop stays a loop") {
  for (const auto& [body, after] : std::initializer_list<std::pair<Texts, const char*>>{
           {{"- if: I % 3 == 2", "  steps: [y: y + w * i]"}, "y"},
           {{"- if: I % 2", "  steps: [w: sin(w)]", "  else: [v: v + w]"}, "w + v"},
           {{"- if: I > 4", "  steps:", "    - w, v: v, w + v"}, "w"},
           {{"- if: I == 100", "  steps: [w: all_gather(shard(w)) * 2]"}, "w"},
           {{"- if: I > 2", "  steps: [n: n / 2]", "- y: y + n"}, "y"},
           {{"- if: I == 8", "  steps: [last: w * i]"}, "last"},
           {{"- if: I > 5", "  steps: [z: w * i]", "- if: I > 6", "  steps: [y: y + z]"}, "y"},
           {{"- z: w", "- if: I > 5", "  steps:", "    - z: stack([w, v])", "    - w: mean(z, dim=0)"}, "w"},
           {{"- p: p + sum(x * w, dim=0)", "- if: I % 4 == 3", "  steps:", "    - w: w + all_reduce(p)",
             "    - p: zeros([3])"},
            "w"},
           {{"- if: I > 6", "  steps:", "    - y: map(sin, [w, v])"}, "y[0] + y[1]"},
           {{"- if: I > 2", "  steps:", "    - repeat: 5", "      steps: [w: all_gather(cos(shard(w)))]"}, "w"},
           {{"- y: y + (w / (i - 3) if I != 3 else v)"}, "y"},
           {{"- if: i > 0 and 12 % i == 0 and I > 1", "  steps: [y: y + w]"}, "y"},
           {{"- w: w - 0.1 * grad(sum(f(w * v, I)), w)"}, "w"},
           {{"- w: w - 0.1 * grad(sum(recompute(f(f(w, I), I // 2))), w)"}, "w"},
           {{"- y: y + grad(sum(grad(sum(sin(w) if I > 3 else w ** 3), w) ** 2), w)", "- w: w * 0.9"}, "y"},
           {{"- if: I % 2", "  steps:", "    - w: w - 0.1 * all_reduce(grad(sum(sin(x @ w)), w))"}, "w"},
       }) {
    const int64_t bytes = run_text(branching_program(body, after, Decider::kWrittenOut)).total_bytes();
    for (const Decider decider : {Decider::kIndex, Decider::kTensor}) {
      const std::string program = branching_program(body, after, decider);
      INFO(program);
      CHECK(run_like_written_out(body, after, decider).total_bytes() == bytes);
      CHECK(has_a_loop(program));
    }
    CHECK(check_text(branching_program(body, after, Decider::kIndex)).total_bytes() == bytes);
  }
}

TEST_CASE("what two branches cannot share is written out on an index, and refused on a tensor") {
  struct Case {
    Texts body;
    const char* after;
    const char* message;
  };
  for (const Case& each : std::initializer_list<Case>{
           {{"- if: I % 3 == 0", "  steps:", "    - list: list + [w * i]"},
            "stack(list)",
            "list is a list of 1 if this"},
           {{"- if: I % 4 == 0", "  steps:", "    - w: concat([w, v])"}, "w", "w is a tensor of shape [6]"},
           {{"- if: I % 4 == 0", "  steps: [n: n + 1]"}, "narrow(t, 0, 0, n)", "this number depends on a tensor"},
           {{"- z: sum(w)", "- if: I % 2", "  steps:", "    - w: sin(w)", "    - z: sum(w * w)", "- y: y + grad(z, w)"},
            "y",
            "an `if` reassigns the name whose gradient is taken"},
       }) {
    run_like_written_out(each.body, each.after, Decider::kIndex);
    const Report report = check_text(branching_program(each.body, each.after, Decider::kTensor));
    INFO(text_of(report));
    CHECK(verdict_of(report) == "refused");
    CHECK(has(text_of(report), each.message));
  }
}

void add_random_block(std::mt19937& random, const Texts& steps, const std::string& indent, Texts& lines) {
  constexpr std::array kConditions = {"I % 3 == 2", "I > 4", "I % 2 == 0", "I == 100", "I > 0 and I % 4 == 1"};
  for (auto count = 1 + random() % 3; count > 0; --count) {
    if (indent.size() >= 8 || random() % 2 == 0) {
      lines.push_back(indent + "- " + steps[random() % steps.size()]);
      continue;
    }
    lines.push_back(indent + "- if: " + kConditions.at(random() % kConditions.size()));
    for (const std::string key : {"steps", "else"}) {
      if (key == "else" && random() % 2 == 0) break;
      lines.push_back(fmt::format("{}  {}:", indent, key));
      add_random_block(random, steps, indent + "    ", lines);
    }
  }
}

TEST_CASE("random nests of branches, and the gradients through them, are those of their steps written out") {
  const Texts updates = {"w: sin(w) + 0.1 * v",
                         "w, v: v, w",
                         "y: y + w",
                         "n: n / 2",
                         "v: v * n / (n + 1)",
                         "p: zeros([3])",
                         "p: p + sum(x * w, dim=0)",
                         "w: w + 0.1 * all_reduce(p + sum(x, dim=0))"};
  const Texts forward = {"u: sin(u * s)",
                         "u: u + s",
                         "u: s",
                         "u: recompute(f(u, I))",
                         "u: f(u * s, I + 1)",
                         "u: all_gather(shard(u) * shard(s))",
                         "u: recompute(softmax(u) * s)"};
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    Texts body;
    add_random_block(random, updates, "", body);
    body.insert(body.end(), {"- s: detach(w)", "- u: s * v"});
    add_random_block(random, forward, "", body);
    body.insert(body.end(), {"- g: grad(sum(u * u * s), s)", "- y: y + all_reduce(g, axis=partial_axes(g))"});
    for (const Decider decider : {Decider::kIndex, Decider::kTensor})
      run_like_written_out(body, "y + w + 2 * v + n + all_reduce(p + sum(x, dim=0))", decider);
  }
}

std::string with_signs(const std::string& steps) {
  return "mesh: 2\nparams: {L: 5}\ninputs:\n  x: {data: [1, -2], placement: sharded(0)}\nsteps:\n" + steps +
         "outputs: [y]\n";
}

TEST_CASE("a branch that first runs late does not make the graph of a long loop grow") {
  const Report report = check_text(with_signs(R"(  - y, m: zeros([2]), 0
  - repeat: 1000000
    as: i
    steps:
      - if: i % 400000 == 399999
        steps:
          - y, m: y + all_gather(x), m + x
  - y: y + all_gather(m)
)"),
                                   {.list_ir = true});
  INFO(text_of(report));
  CHECK(codes_of(report).empty());
  CHECK(report.total_calls() == 3);
  CHECK(std::ranges::count(report.listing, '\n') < 60);
}

TEST_CASE("without a run, a branch that a tensor decides counts as taken, and a warning says so") {
  const std::string program = with_signs(R"(  - y: all_reduce(sum(x))
  - if: y > 0
    steps: [y: y + sum(all_gather(x))]
)");
  CHECK(check_text(program).total_calls() == 2);
  CHECK(codes_of(check_text(program)) == Texts{"upper-bound"});
  CHECK(run_text(program).total_calls() == 1);
  CHECK(codes_of(run_text(program)).empty());
}

TEST_CASE("a mistake in a branch, or in its condition, is a mismatch") {
  for (const char* steps : {
           "  - per_rank:\n    - y: all_reduce(sum(x))\n    - if: y < 0\n      steps: [y: all_reduce(y)]\n",
           "  - y: x\n  - if: size() > 1\n    steps: [y: 2 * x]\n",
           "  - y: x\n  - per_rank:\n    - m: all_reduce(mean(x))\n  - if: m < -0.75\n    steps: [y: 2 * x]\n",
       }) {
    INFO(steps);
    CHECK(codes_of(run_text(with_signs(steps))) == Texts{"differs-from-one-device"});
  }
}

TEST_CASE("a condition may join a tensor and a number with `and` and `or`") {
  for (const auto& [condition, holds] :
       std::initializer_list<std::pair<std::string, bool>>{{"m < 0 and 0.5", true},
                                                           {"m < 0 and m + 1", false},
                                                           {"m > 0 or L", true},
                                                           {"m > 0 or []", false},
                                                           {"not (m < 0 and L)", false},
                                                           {"(m > 0 or L) and m", true}}) {
    const std::string steps = "  - m, y: all_reduce(sum(x)), 0\n  - if: " + condition + "\n    steps: [y: 1]\n";
    const Report report = run_text(with_signs(steps) + fmt::format("expect: {{y: {{data: {:d}}}}}\n", holds));
    INFO(steps, text_of(report));
    CHECK(verdict_of(report) == "verified");
  }
}

TEST_CASE("a branch that is not taken changes neither a number nor the order of a record") {
  const auto choosing = [](const std::string& sides) {
    return run_text(with_signs("  - m: all_reduce(sum(x))\n  - y: " + sides + "\n"));
  };
  CHECK(verdict_of(choosing("cast(m, i8) if m > 0 else -128")) == "verified");
  for (const char* sides : {"cast(m, i8) if m > 0 else 1000", "cast(-m, u8) if m > 0 else -1",
                            "record(a=m, b=-m) if m > 0 else record(b=m, a=-m)"}) {
    CHECK(codes_of(choosing(sides)) == Texts{"wrong-type"});
  }
}

TEST_CASE("a side of a condition may communicate only within groups that agree on it") {
  const auto choosing = [](const std::string& sides) {
    return run_text(fmt::format(R"(mesh: {{a: 2, b: 2}}
inputs:
  g: {{shape: [], placement: partial}}
steps:
  - per_rank:
      - y: all_reduce(g)
      - repeat: 5
        as: i
        steps:
          - logged: {}
outputs: [y]
)",
                                sides));
  };
  for (const char* sides : {"all_reduce(g) if rank() == 0 else g", "g if rank(a) == 0 else shift(g, axis=a)",
                            "all_reduce(g) if g > 0 else g", "rank() == i - 3 and all_reduce(g) > 0"}) {
    INFO(sides);
    CHECK(codes_of(choosing(sides)) == Texts{"would-hang"});
  }
  for (const char* sides : {"all_reduce(g, axis=b) if rank(a) == 0 else g", "all_reduce(g) if y > 0 else y",
                            "all_reduce(g) if rank() < i + 4 else y"}) {
    INFO(sides);
    CHECK(verdict_of(choosing(sides)) == "verified");
  }
}

TEST_CASE("a false claim about a condition is reported, and does not hang the ranks") {
  const Report report = run_text(with_signs(R"(  - per_rank:
    - y: all_reduce(sum(x))
    - if: assume(sum(x), replicated) > 0
      steps: [y: all_reduce(y) / size()]
)"));
  CHECK(codes_of(report) == Texts{"false-claim"});
}

TEST_CASE("conditions and assertions that cannot hold are refused with their cause") {
  struct Case {
    const char* steps;
    const char* code;
    const char* says;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"  - per_rank: [r: rank()]\n  - if: r\n    steps: [y: x]\n", "differs-by-rank", "under `- per_rank:`"},
           {"  - per_rank:\n    - if: sum(x) > 0\n      steps: [y: x]\n", "unknown-name", "on rank 1"},
           {"  - if: sum(x)\n    steps: [y: x]\n", "wrong-placement", "all_reduce(sum(x))"},
           {"  - if: all_gather(x) > 0\n    steps: [y: x]\n", "bad-argument", "any(c)"},
           {"  - if: all_reduce(sum(x)) > 0\n    steps: [y: x]\n", "unknown-name",
            "the branch that assigns it has not run"},
           {"  - if: L > 1\n  - y: x\n", "missing-key", "`if` has no `steps`"},
           {"  - if: L > 1\n    steps: [y: x]\n  - else: [y: -x]\n", "bad-step", "remove its dash"},
           {"  - if: L > 1\n    steps: [y: x]\n    elif: L > 0\n", "bad-step", "there is no `elif`"},
           {"  - assert: L % size() == 0\n    message: each stage needs whole layers\n  - y: reshape(x, [L])\n",
            "failed-assertion", "L is 5 and size() is 2"},
           {"  - y: x\n  - per_rank:\n    - assert: rank() == 0\n", "failed-assertion", "on rank 1"},
           {"  - y: x\n  - per_rank:\n    - assert: sum(x) > 0\n      message: a sum is negative\n", "failed-assertion",
            "on rank 1, the assertion fails: a sum is negative"},
           {"  - y: x\n  - repeat: 1000\n    as: i\n    steps: [assert: i < 900]\n", "failed-assertion",
            "in iteration 900"},
       }) {
    const Report report = run_text(with_signs(each.steps));
    INFO(each.steps, text_of(report));
    CHECK(codes_of(report) == Texts{each.code});
    CHECK(has(text_of(report), each.says));
  }
}

TEST_CASE("an assertion is about the real mesh, and counts only in a branch that runs") {
  for (const char* steps :
       {"  - assert: size() == 2\n  - y: x\n",
        "  - y: all_reduce(sum(x))\n  - assert: y < 0\n  - if: y > 0\n    steps: [assert: false]\n"}) {
    INFO(steps);
    CHECK(verdict_of(run_text(with_signs(steps))) == "verified");
  }
}

}  // namespace
}  // namespace spmdrun::testing
