// Ranks that take different steps: their names, messages, handles and gradients, and what is said about a hang.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>

#include "tests/common/programs.h"
#include "tests/common/samples.h"

namespace spmdrun::testing {
namespace {

// x is 1, 2, 3, 4, one on each rank. One device computes nothing that is compared.
std::string on_four_ranks(const std::string& steps, const std::string& expected = "data: [0]",
                          const std::string& after = "") {
  std::string block;
  for (size_t at = 0; at < steps.size();) {
    const size_t end = std::min(steps.find('\n', at), steps.size());
    block += "      " + steps.substr(at, end - at) + "\n";
    at = end + 1;
  }
  return fmt::format(R"(mesh: {{a: 2, b: 2}}
dtype: f64
inputs:
  x: {{data: [1, 2, 3, 4], placement: sharded(0)}}
steps:
  - per_rank:
{}{}reference: [other: x]
expect:
  y: {{{}}}
)",
                     block, after, expected);
}

TEST_CASE("each rank gets what its own process would") {
  for (const auto& [steps, pieces] : std::initializer_list<std::pair<const char*, const char*>>{
           {"- y: x\n- {repeat: rank(), steps: [y: y * 2]}", "[1], [4], [12], [32]"},
           {"- y: 12 // rank() * x if rank() else x", "[1], [24], [18], [16]"},
           {"- {if: rank() > 1, steps: [z: -x]}\n- y: x\n- {if: rank() == 3, steps: [y: z]}", "[1], [2], [3], [-4]"},
           {"- list: '[x] * (rank() + 1)'\n- y: sum(concat(list), keepdim=true)", "[1], [4], [9], [16]"},
           {"- y: '[x, concat([x, x])][rank(a)]'", "[1], [2], [3, 3], [4, 4]"},
           {"- y: all_reduce(x if rank() % 2 else 0)", "[6], [6], [6], [6]"},
           {"- {if: rank() == 2, steps: [z: x * 5]}\n- y: broadcast(z)", "[15], [15], [15], [15]"},
           {"- {if: rank() == 0, steps: [y: all_gather(x)], else: ['y': 'all_gather(concat([x, -x]))']}\n- y: y[:3]",
            "[1, 2, -2], [1, 2, -2], [1, 2, -2], [1, 2, -2]"},
           {"- y: x\n- if: rank(a) == 1\n  steps:\n  - y: all_reduce(x, axis=b)", "[1], [2], [7], [7]"},
           // Two spellings of the same call match.
           {"- if: rank() == 0\n  steps:\n  - y: all_gather(shift(x, by=1), dim=-1)\n  else:\n"
            "  - y: all_gather(shift(x), dim=0)\n- y: y[:2]",
            "[4, 1], [4, 1], [4, 1], [4, 1]"},
           // Messages keep their order, and count their peers within the axis.
           {"- y: x\n- if: rank(a) == 0\n  steps:\n  - _: send(x, dst=1, axis=a)\n  - _: send(x * 10, dst=1, axis=a)\n"
            "  else:\n  - y: recv(like=x, src=0, axis=a) - recv(like=x, src=0, axis=a)",
            "[1], [2], [-9], [-18]"},
           {"- h: send(x, -x, dst=rank(), async=true)\n- p, q: recv(like=[x, x], src=rank())\n- _: wait(h)\n- y: p - q",
            "[2], [4], [6], [8]"},
           // A claim is no call, so no rank waits at it.
           {"- {if: rank() == 0, steps: ['_': 'send(x, dst=1)']}\n- y: assume(x * 2, sharded(0))\n"
            "- {if: rank() == 1, steps: ['_': 'recv(like=x, src=0)']}",
            "[2], [4], [6], [8]"},
           // A handle that crosses iterations.
           {"- y, h: x, all_reduce(x, async=true)\n- repeat: 9\n  steps:\n  - y: y + wait(h) / 10\n"
            "  - h: all_reduce(x, op=avg, async=true)\n- y: y + wait(h)",
            "[6.5], [7.5], [8.5], [9.5]"},
           {"- y, h: x, None\n- repeat: 2\n  steps:\n  - _: wait(h)\n  - h: all_reduce(x, async=true)\n- y: wait(h)",
            "[10], [10], [10], [10]"},
           // The side that a rank does not take refuses nothing.
           {"- y, n: x, cast(x, i64) - 1\n- if: n > 0\n  steps:\n  - assert: n != 0\n  - y: cast(6 // n, f64) + "
            "embedding(n - 1, ones([3]))",
            "[1], [7], [4], [3]"},
           {"- y: x\n- if: all_reduce(x, axis=b) > 5\n  steps:\n  - y: all_reduce(x * 2, axis=b)",
            "[1], [2], [14], [14]"},
           {"- z: x * 0\n- {if: x > 2, steps: [z: sqrt(x - 2) * 0 + x * x]}\n- y: grad(sum(z), x)",
            "[0], [0], [6], [8]"},
           {"- l: sum(log(x - 1))\n- {if: not isfinite(l), steps: [l: sum(x * 5)]}\n- y: grad(l, x) * 6",
            "[30], [6], [3], [2]"},
           {"- l: sum(log(x - 1))\n- {if: rank() == 0, steps: [l: sum(x * 5)]}\n- y: grad(l, x) * 6",
            "[30], [6], [3], [2]"},
           {"- z: all_reduce(x, grad=adjoint)\n- l: sum(z * 2) if x > 2 else sum(z)\n- y: grad(l, x)",
            "[6], [6], [6], [6]"},
           // What only rank 0 has is changed under a tensor's condition, and counted in a loop.
           {"- y: x\n- {if: rank() == 0, steps: [best: x, n: 0]}\n- repeat: 40\n  as: i\n  steps:\n"
            "  - if: rank() == 0 and i % 10 == 0\n    steps:\n    - n: n + 1\n"
            "- if: rank() == 0\n  steps:\n  - {if: x > 0, steps: [best: best * n]}\n  - y: best",
            "[4], [2], [3], [4]"},
           // The gradient of a name that each rank bound at its own step.
           {"- {if: rank() == 0, steps: [h: x * 2, l: h * h], else: [h: x * 3, l: h * h * h]}\n- y: grad(sum(l), h)",
            "[4], [108], [243], [432]"},
           {"- z: all_reduce(x, grad=adjoint)\n- if: rank() == 0\n  steps:\n  - y: grad(sum(z), x)\n  else:\n"
            "  - y: grad(sum(2 * z), x)",
            "[7], [7], [7], [7]"},
           {"- p, q: x * 2, x * 3\n- y: grad(sum(p * p + q), [p, q][rank(a)])", "[4], [8], [1], [1]"},
           {"- rows, got: all_to_all(concat([x, 10 * x]), counts=cast(arange(4) == 0, i64) * (rank() % 3), "
            "capacity=4)\n"
            "- y: rows",
            "[2, 3, 30, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]"},
       }) {
    const std::string program = on_four_ranks(steps, fmt::format("pieces: [{}]", pieces));
    const Report report = run_text(program, {.itemize = true, .timeline = true, .page = true});
    INFO(program, text_of(report));
    CHECK(verdict_of(report) == "verified");
  }
}

TEST_CASE("a hang, a missing wait or a missing name is refused with its cause") {
  struct Case {
    const char* steps;
    const char* code;
    const char* says;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"- {if: rank() == 0, steps: [_: barrier()]}", "would-hang", "ranks 1-3 never call this barrier"},
           {"- if: rank() == 1\n  steps:\n  - _: send(x, dst=2)", "would-hang", "rank 2 never receives"},
           {"- if: rank() == 1\n  steps:\n  - h: recv(like=x, src=2, async=true)", "would-hang", "rank 2 never sends"},
           {"- z: recv(like=x, src=3 - rank())\n- _: send(x, dst=3 - rank())", "would-hang", "has to send first"},
           {"- _: send(x, dst=rank())", "would-hang", "rank 0 would wait for itself"},
           {"- z: all_reduce(x) if rank() else all_reduce(x, op=max)", "would-hang",
            "all_reduce with op=max on rank 0"},
           {"- z: broadcast(x, root=1) if rank() else broadcast(x)", "would-hang", "root=0 on rank 0"},
           {"- z: all_reduce(x) if rank() < 3 else all_reduce(cast(x, f32))", "would-hang", "f32[1] on rank 3"},
           {"- h: send(x, dst=3 - rank(), async=true)\n- z: recv(like=concat([x, x]), src=3 - rank())", "would-hang",
            "expects f64[2], but rank 3 sends it f64[1]"},
           {"- {if: x > 0, steps: [z: all_reduce(x)]}", "would-hang", "all_reduce(x > 0, op=max"},
           {"- if: assume(x * 0, replicated) == 0\n  steps:\n  - {if: x > 0, steps: [_: barrier()]}", "would-hang",
            "its own data"},
           {"- repeat: 1000\n  steps: [z: all_reduce(x)]\n- {if: rank() == 0, steps: [z: all_reduce(x)]}", "would-hang",
            "never call"},
           {"- z: all_reduce(x, grad=adjoint)\n- if: rank() == 0\n  steps:\n  - g: grad(sum(z), x)", "would-hang",
            "this all_reduce in the backward pass"},
           {"- z: all_reduce(x, grad=adjoint)\n- g: grad(sum(z) if rank() else sum(x), x)", "would-hang",
            "the backward pass of rank 0 never calls"},
           {"- z: all_reduce(x, grad=adjoint)\n- g: grad(sum(z) if x > 0 else sum(x), x)", "would-hang",
            "whether the backward pass calls"},
           {"- w: all_reduce(x)\n- p, q: sync_grad(w, w * 2)\n- g: grad(sum(p + (q if rank() else 0)), w)",
            "would-hang", "rank 0 never calls"},
           {"- w: x * 2\n- z: recompute(tanh(all_gather(x, grad=none) * w))\n- if: rank() == 0\n  steps:\n  - g: "
            "grad(sum(z * z), w)",
            "would-hang", "recomputed all_gather"},
           {"- g: grad(sum(all_gather(x if rank() else detach(x), grad=adjoint)), x)", "would-hang",
            "only some ranks detach"},
           {"- h: all_reduce(x, async=true)", "missing-wait", "nothing waits"},
           {"- repeat: 50\n  steps:\n  - h: all_reduce(x, async=true)\n- z: wait(h)", "missing-wait", "nothing waits"},
           {"- h: all_reduce(x, async=true)\n- {if: rank() == 0, steps: [z: wait(h)]}", "missing-wait",
            "ranks 1-3 would never wait"},
           {"- h: all_reduce(x, async=true)\n- {if: x > 0, steps: [z: wait(h)]}", "missing-wait", "may never wait"},
           {"- p, q: all_reduce(x, x, async=true)", "missing-wait", "2 names for one handle"},
           {"- z: wait(x)", "bad-argument", "wait needs a handle"},
           {"- _: send(x, dst=rank() + 1)", "no-such-rank", "the dst that rank 3 gives"},
           {"- {if: rank() == 0, steps: [z: x]}\n- z: z + 1", "not-on-this-rank", "does not exist on ranks 1-3"},
           {"- if: rank() == 0\n  steps:\n  - z: assume(x, replicated)", "differs-by-rank", "do not reach it together"},
           {"- z, _: all_to_all(x, counts=cast(ones([4]), i64), capacity=4)", "index-out-of-range", "add up to 4 rows"},
           {"- z, _: all_to_all(x, counts=-arange(4), capacity=4)", "index-out-of-range", "cannot be negative"},
       }) {
    const std::string program = on_four_ranks(std::string("- y: x\n") + each.steps);
    const Report report = run_text(program);
    INFO(program, text_of(report));
    CHECK(codes_of(report) == Texts{each.code});
    CHECK(has(text_of(report), each.says));
  }
}

TEST_CASE("a cycle lists its ranks in the order in which they wait") {
  const Report report = check_text(on_four_ranks(R"(- if: rank(a) == rank(b)
  steps:
  - y: all_reduce(all_reduce(x, axis=a), axis=b)
  else:
  - y: all_reduce(all_reduce(x, axis=b), axis=a))"));
  REQUIRE(codes_of(report) == Texts{"would-hang"});
  std::vector<int> ranks;
  for (const StuckRank& stuck : report.diagnostics[0].cycle) ranks.push_back(stuck.rank);
  CHECK(ranks == std::vector{0, 2, 3, 1});
}

TEST_CASE("calls that pair up crosswise run, and the mismatch names both") {
  const Report report = run_text(R"(mesh: 2
inputs:
  g: {shape: [3], placement: partial}
steps:
  - per_rank:
      - if: rank() == 0
        steps: [p: all_reduce(g), q: all_reduce(2 * g)]
        else: [q: all_reduce(2 * g), p: all_reduce(g)]
outputs: [p, q]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "mismatch");
  CHECK(has(text_of(report), "is matched with this call on other ranks"));
}

TEST_CASE("what a stage assumes still holds after the block") {
  const Report report = run_text(R"(mesh: {pp: 2, dp: 2}
inputs:
  x: {shape: [4, 4], placement: {dp: sharded(0)}}
steps:
  - per_rank:
      - if: rank(pp) == 1
        steps:
          - y: assume(tanh(x), dp=sharded(0))
  - z: y * 2
reference: [z: 2 * tanh(x)]
outputs: [z]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("one device is its own neighbour in a ring") {
  const Report report = run_text(R"(mesh: 2
inputs:
  x: {shape: [4], placement: sharded(0)}
steps:
  - per_rank:
      - h: send(x, dst=(rank() + 1) % size(), async=true)
      - y: recv(like=x, src=(rank() - 1) % size())
      - _: wait(h)
      - total: all_reduce(sum(y))
  - z: total * 2
outputs: [z]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("too many classes of ranks, or too many matches among them, are refused") {
  const auto refusal = [](int ranks, const char* steps) {
    const Report report = check_text(fmt::format(
        "mesh: {}\ninputs: {{x: {{shape: [4], placement: replicated}}}}\nsteps:\n- per_rank:\n{}\noutputs: [x]\n",
        ranks, steps));
    CHECK(codes_of(report) == Texts{"too-big"});
    return text_of(report);
  };
  CHECK(has(refusal(1025, "  - {repeat: rank(), steps: [x: x * 2]}"), "more than 1024 different sequences"));
  CHECK(has(refusal(16384, R"(  - if: rank() == 0
    steps:
    - {repeat: size() - 1, as: j, steps: [_: 'recv(like=x, src=j + 1)']}
    else: [_: 'send(x, dst=0)'])"),
            "at most 256 of their calls"));
}

TEST_CASE("one device that cannot run the program asks for a reference") {
  const Report report = check_text(R"(mesh: 2
inputs:
  x: {shape: [2], placement: replicated}
steps:
  - per_rank:
      - y: send(x, dst=1) if rank() == 0 else recv(like=x, src=0)
outputs: [x]
)");
  CHECK(codes_of(report) == Texts{"not-on-one-device"});
  CHECK(has(text_of(report), "Say under `reference:`"));
}

TEST_CASE("a ring of messages stays a loop, whatever the number of ranks") {
  const auto listing = [](int ranks) {
    const Report report = check_text(R"(mesh: 2
inputs:
  g: {shape: [3], placement: partial}
steps:
  - per_rank:
      - total: g
      - repeat: size() - 1
        steps:
          - if: rank() % 2 == 0
            steps:
              - _: send(g, dst=rank() + 1)
              - g: recv(like=g, src=(rank() - 1) % size())
            else:
              - _, g: send(g, dst=(rank() + 1) % size(), async=true), recv(like=g, src=rank() - 1)
              - _: wait(_)
          - total: total + g
outputs: [total]
)",
                                     {.overrides = on_ranks(ranks).overrides, .list_ir = true});
    INFO(text_of(report));
    REQUIRE(verdict_of(report) == "checked");
    return std::ranges::count(report.listing, '\n');
  };
  CHECK(listing(8) == listing(256));
}

TEST_CASE("a loop in which rank 0 counts now and then stays a loop") {
  const Report report = check_text(on_four_ranks(R"(- y, n: x, 0
- repeat: 1000
  as: i
  steps:
  - {if: rank() == 0 and i % 100 == 0, steps: [n: n + 1]})"),
                                   {.list_ir = true});
  INFO(text_of(report));
  CHECK(has(report.listing, "= for "));
}

TEST_CASE("an asynchronous exchange ends at its wait, however many are in flight") {
  const std::string listing = check_text(on_four_ranks(R"(- hs: map(all_reduce, [x, x * 2, x * 3, x * 4], async=true)
- z: tanh(x)
- _: wait(hs)
- y: sin(z))"),
                                         {.list_ir = true})
                                  .listing;
  INFO(listing);
  CHECK(listing.find("done") > listing.find("tanh"));
  CHECK(listing.rfind("done") < listing.find("sin"));
}

TEST_CASE("an asynchronous send starts where it is made, however late its recv comes") {
  const std::string listing = check_text(on_four_ranks(R"(- y: x
- if: rank() == 0
  steps:
  - h: send(x, dst=1, async=true)
  - _: send(tanh(x), dst=2)
  - _: wait(h)
- if: rank() == 2
  steps:
  - _: send(recv(like=x, src=0), dst=1)
- if: rank() == 1
  steps:
  - y: recv(like=x, src=2) + recv(like=x, src=0))"),
                                         {.list_ir = true})
                                  .listing;
  INFO(listing);
  REQUIRE(has(listing, "tanh"));
  CHECK(listing.find("start async send") < listing.find("tanh"));
}

TEST_CASE("the ranks refuse counts that do not fit, with no verification to do it for them") {
  for (const auto& [arguments, says] : std::initializer_list<std::pair<const char*, const char*>>{
           {"counts=cast(ones([4]), i64), capacity=4", "add up to 4 rows"},
           {"counts=-arange(4), capacity=4", "cannot be negative"},
           {"counts=cast(arange(4) == 0, i64), capacity=3", "4 rows arrive, but the capacity is 3"},
       }) {
    const Report report =
        run_text(on_four_ranks(fmt::format("- y, _: all_to_all(x, {})", arguments)), {.verify = false});
    INFO(text_of(report));
    CHECK(codes_of(report) == Texts{"index-out-of-range"});
    CHECK(has(text_of(report), says));
  }
}

TEST_CASE("a run counts the rows that cross, and a check their bound") {
  const std::string program = on_four_ranks(R"(- repeat: 4
  as: i
  steps:
  - y, _: all_to_all(zeros([8]) + x, counts=cast(arange(4) == 0, i64) * i, capacity=12))",
                                            "pieces: [[1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4], " +
                                                fmt::format("{0}, {0}, {0}]", "[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]"));
  constexpr int64_t kCounts = 4 * 4 * 3 * 8;
  const Report run = run_text(program, {.itemize = true});
  INFO(text_of(run));
  CHECK(codes_of(run).empty());
  CHECK(run.total_bytes() == kCounts + (0 + 1 + 2 + 3) * 3 * 8);
  const Report check = check_text(program);
  CHECK(codes_of(check) == Texts{"upper-bound"});
  CHECK(check.total_bytes() == kCounts + 4 * 4 * 8 * 8);
}

}  // namespace
}  // namespace spmdrun::testing
