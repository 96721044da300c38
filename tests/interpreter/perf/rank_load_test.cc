#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

using Counts = std::vector<int64_t>;

Counts loads_of(const std::string& inputs, const std::string& step, int64_t RankLoad::*field) {
  const Report report = check_text("mesh: 4\nbudget: {rank_bytes: 1e9}\ninputs: {" + inputs + "}\nsteps:\n  - " + step +
                                   "\noutputs: [y]\n");
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "checked");
  Counts counts;
  for (const RankLoad& load : report.loads) counts.push_back(load.*field);
  return counts;
}

TEST_CASE("each rank sends what the manual's table says") {
  const auto sent = [](const std::string& placement, const std::string& step) {
    return loads_of("x: {shape: [4, 4], placement: " + placement + "}", step, &RankLoad::bytes);
  };
  CHECK(sent("on(1)", "y: broadcast(x)") == Counts{0, 192, 0, 0});
  CHECK(sent("on(1)", "y: scatter(x)") == Counts{0, 48, 0, 0});
  CHECK(sent("on(1)", "y: scatter(x, sizes=[1, 3, 0, 0])") == Counts{0, 16, 0, 0});
  CHECK(sent("on(1)", "y: send(x, to=2)") == Counts{0, 64, 0, 0});
  CHECK(sent("partial", "y: reduce(x, root=2)") == Counts{64, 64, 0, 64});
  CHECK(sent("partial", "y: reduce_scatter(x)") == Counts(4, 48));
  CHECK(sent("partial", "y: all_reduce(x)") == Counts(4, 96));
  CHECK(sent("sharded(0)", "y: gather(x, root=3)") == Counts{16, 16, 16, 0});
  CHECK(sent("sharded(0)", "y: all_gather(x)") == Counts(4, 48));
  CHECK(sent("sharded(0)", "y: all_to_all(x, dim=1)") == Counts(4, 12));
  CHECK(sent("sharded(0)", "per_rank: [y: 'shift(x, wrap=false)']") == Counts{16, 16, 16, 0});
  CHECK(sent("sharded(0)", "per_rank: [y: 'shift(x, by=4)', _: barrier()]") == Counts(4, 0));
  CHECK(sent("sharded(0)", "per_rank: [y: x, {repeat: 100, steps: [y: shift(y)]}]") == Counts(4, 1600));
}

TEST_CASE("a rank's products count, in loops and in the backward pass, and other arithmetic does not") {
  const auto flops = [](const std::string& placement, const std::string& step) {
    return loads_of("x: {shape: [6, 5], placement: " + placement + "}, w: {shape: [5, 5], placement: replicated}", step,
                    &RankLoad::flops);
  };
  CHECK(flops("on(2)", "y: x @ w") == Counts{0, 0, 300, 0});
  CHECK(flops("replicated", "y: tanh(x @ w)") == Counts(4, 300));
  CHECK(flops("sharded(0)", "y: 'einsum(\"ij,jk->ik\", x, w)'") == Counts{100, 100, 100, 0});
  CHECK(flops("sharded(0)", "y: all_reduce(grad(sum(tanh(x @ w)), w))") == Counts{200, 200, 200, 0});
  CHECK(flops("on(0)", "y: x\n  - {repeat: 100, steps: [y: y @ w]}") == Counts{30000, 0, 0, 0});
  CHECK(flops("replicated", "y: attention(x, x, x)") == Counts(4, 720));
  CHECK(flops("replicated", "y: x * x") == Counts(4, 0));
}

TEST_CASE("the bounds on a rank are exact, and a formula's rounding does not break them") {
  const auto verdict = [](const std::string& budget) {
    return verdict_of(run_text("mesh: 7\nbudget: {" + budget +
                               "}\ninputs: {x: {shape: [7, 7], placement: sharded(1)}}\n"
                               "steps: [y: all_reduce(x @ transpose(x))]\noutputs: [y]\n"));
  };
  CHECK(verdict("rank_bytes: 2 * (size() - 1) / size() * 49 * 4, rank_flops: 1 / 49 * 49 * 98") == "verified");
  CHECK(verdict("rank_bytes: 335") == "mismatch");
  CHECK(verdict("rank_flops: 97") == "mismatch");
}

TEST_CASE("in every lesson, what the ranks send adds up to the traffic") {
  int programs = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("programs")) {
    const std::string name = entry.path().filename();
    if (name[0] > '9') continue;
    std::ostringstream file;
    file << std::ifstream(entry.path()).rdbuf();
    std::string text = file.str();
    if (const size_t budget = text.find("\nbudget:"); budget != std::string::npos) text.insert(budget + 1, "x-");
    const Report report = check_text(text + "budget: {rank_bytes: 1e15}\n");
    INFO(name, text_of(report));
    REQUIRE(verdict_of(report) == "checked");
    int64_t sent = 0;
    for (const RankLoad& load : report.loads) sent += load.bytes;
    // Each rank's share of an all_reduce is rounded down, and rows that only a run can count all count as sent.
    CHECK(sent > report.total_bytes() - std::ssize(report.loads));
    if (text.find("counts=") == std::string::npos) CHECK(sent <= report.total_bytes());
    ++programs;
  }
  CHECK(programs >= 43);
}

}  // namespace
}  // namespace spmdrun::testing
