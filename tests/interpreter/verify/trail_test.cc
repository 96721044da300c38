// Where the trail alone, with no search for a fix, puts a mismatch, and what it says.
#include <doctest/doctest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

const Diagnostic& error_of(const Report& report) {
  REQUIRE(verdict_of(report) == "mismatch");
  return *report.first_error();
}

std::string trail_of(const Report& report) {
  std::string text;
  for (const Label& entry : error_of(report).trail)
    text += std::to_string(report.sources.line_number(entry.span)) + ": " + entry.text + "\n";
  return text;
}

bool mentions(const std::string& text, const std::string& words) { return text.find(words) != std::string::npos; }

// The steps start on line 7.
Report run_per_rank(const std::string& steps) {
  return run_text(R"(mesh: {dp: 2, tp: 3}
inputs:
  x: {shape: [4, 6], placement: {dp: sharded(0), tp: sharded(1)}}
outputs: [y]
steps:
  - per_rank:)" + steps);
}

TEST_CASE("the error stands at the line that each wrong program marks") {
  int programs = 0;
  for (const auto& entry : std::filesystem::directory_iterator("tests/interpreter/verify/wrong_programs")) {
    for (const uint64_t seed : {0, 7}) {
      const Report report = run_program({entry.path()}, {.overrides = {.seed = seed}});
      INFO(text_of(report));
      const Diagnostic& error = error_of(report);
      CHECK(report.sources.line(0, report.sources.line_number(error.span)).ends_with("# the cause"));
      CHECK(report.cause.value_or(Cause()).span == error.span);
      CHECK((!error.trail.empty() && error.trail.size() <= 5));
      CHECK((mentions(error.help, "check ") || mentions(error.help, "look for ")));
    }
    ++programs;
  }
  CHECK(programs >= 25);
}

TEST_CASE("the trail says how each value relates, axis by axis") {
  CHECK(trail_of(run_per_rank(R"(
      - top: max(x, dim=1, keepdim=true)
      - e: exp(x - top)
      - y: all_reduce(sum(e)))")) ==
        "3: `x` is the single-device result, split as sharded(0) over dp and sharded(1) over tp\n"
        "7: `top` is split as sharded(0) over dp, and the ranks' values have the single-device result as their maximum "
        "over tp\n"
        "8: `e`, computed from the values above, does not match the single-device result as a copy, as shards or as "
        "partial sums\n"
        "9: `y` depends on the value above, and differs from the single-device result\n");
  CHECK(trail_of(run_per_rank(R"(
      - m: mean(x)
      - total: all_reduce(m)
      - y: tanh(total))")) ==
        "7: the ranks' values of `m` average over dp and tp to the single-device result\n"
        "8: `total`, computed from the value above, is 6 times the single-device result\n"
        "9: `y`, which depends on the value above, has the shape of the single-device result, but a different value\n");
}

TEST_CASE("the trail names the entry of a list, and gives a number's values") {
  const Report report = run_per_rank(R"(
      - n: shape(x, 1)
      - parts: [tanh(x), x / n ** 0.5]
      - y: all_reduce(sum(parts[0] * parts[1])))");
  CHECK(mentions(error_of(report).message, "`parts[1]`"));
  CHECK(mentions(trail_of(report), "7: `n` is 2 on the ranks, but 6 in the single-device run\n"));
}

TEST_CASE("of a list of gradients, the message names the one that is wrong") {
  const Report report = run_per_rank(R"(
      - one: ones([1])
      - ws: [2 * one, 3 * one]
      - gs: all_reduce(grad(sum(x * ws[0]) + mean(x * ws[1]), ws))
      - y: gs[0] + gs[1])");
  CHECK(mentions(error_of(report).message, "`gs[1]`"));
}

TEST_CASE("a claim is blamed only if it is the mistake") {
  const auto with_claim = [](const std::string& value, const std::string& claim) {
    return run_per_rank("\n      - h: " + value + "\n      - y: assume(h, " + claim + ")");
  };
  const Report wrong_value = with_claim("softmax(x)", "dp=sharded(0), tp=sharded(1)");
  CHECK(codes_of(wrong_value) == std::vector<std::string>{"differs-from-one-device"});
  CHECK(wrong_value.sources.line_number(error_of(wrong_value).span) == 7);

  const Report wrong_claim = with_claim("tanh(x)", "dp=sharded(1), tp=sharded(0)");
  CHECK(codes_of(wrong_claim) == std::vector<std::string>{"false-claim"});
  CHECK(wrong_claim.sources.line_number(error_of(wrong_claim).span) == 8);
}

TEST_CASE("a false claim with a cause of its own is reported too") {
  CHECK(codes_of(run_per_rank(R"(
      - z: assume(x, dp=sharded(1), tp=sharded(0))
      - y: all_reduce(mean(x)))")) == std::vector<std::string>{"differs-from-one-device", "false-claim"});
}

TEST_CASE("a varying input is to be broadcast only along the axes on which it varies") {
  const Report report = run_text(R"(mesh: {replica: 2, shard: 2}
inputs:
  w: {shape: [4], placement: {replica: varying, shard: sharded(0)}}
steps:
  - per_rank:
      - y: all_gather(tanh(w), axis=shard)
outputs: [y])");
  CHECK(report.sources.line_number(error_of(report).span) == 3);
  CHECK(mentions(error_of(report).help, "broadcast(w, root=0, axis=replica)"));
}

TEST_CASE("a mismatch says what one device took for rank() and size(), if the program uses them") {
  const auto says_so = [](const std::string& expression) {
    return mentions(error_of(run_per_rank("\n      - y: " + expression)).message, "rank() = 0 and size() = 1");
  };
  CHECK(says_so("all_reduce(sum(x)) / size(tp)"));
  CHECK(says_so("all_reduce(sum(x) + rank())"));
  CHECK(says_so("all_reduce(sum(x))\nexpect: {y: {equals: sum(x) * size() / 6}}"));
  CHECK_FALSE(says_so("all_reduce(mean(x))"));
}

TEST_CASE("steps that a reference cannot be compared with are marked") {
  const Report report = run_per_rank(R"(
      - local: max(x)
      - y: all_reduce(local)
reference:
  - y: max(x))");
  REQUIRE(error_of(report).causes.size() == 1);
  CHECK(report.sources.line_number(error_of(report).causes[0].span) == 7);
  CHECK(mentions(error_of(report).help, "could not be compared"));
}

TEST_CASE("each of five axes is related to its own dimension") {
  CHECK(mentions(trail_of(run_text(R"(mesh: {a: 2, b: 2, c: 2, d: 2, e: 2}
inputs:
  x: {shape: [4, 4, 4, 4, 4], placement: {a: sharded(3), b: sharded(1), c: sharded(4), d: sharded(0), e: sharded(2)}}
steps:
  - per_rank:
      - y: all_reduce(sum(x * softmax(x)))
outputs: [y])")),
                 "sharded(3) over a, sharded(1) over b, sharded(4) over c, sharded(0) over d and sharded(2) over e"));
}

TEST_CASE("a mistake that one device makes too has no trail") {
  const Report report = run_per_rank(R"(
      - local: mean(x) ** 2
      - y: all_reduce(sum(x))
expect: {y: {equals: 2 * sum(x)}})");
  CHECK(codes_of(report) == std::vector<std::string>{"unmet-expectation"});
  CHECK(error_of(report).trail.empty());
}

TEST_CASE("past the limit of the recording, the trail starts from the first value that is seen to differ") {
  const Report report = run_text(R"(mesh: 2
inputs:
  x: {shape: [2], placement: sharded(0)}
steps:
  - per_rank:
      - a: sqrt(sum(x * x))
      - b: all_reduce(a, op=avg)
      - repeat: 6300
        steps:
          - c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r: [b, b, b, b, b, b, b, b, b, b, b, b, b, b, b, b]
      - y: tanh(r)
outputs: [y])");
  CHECK(report.sources.line_number(error_of(report).span) == 6);
  CHECK(mentions(trail_of(report), "7: `b` depends on the value above"));
}

}  // namespace
}  // namespace spmdrun::testing
