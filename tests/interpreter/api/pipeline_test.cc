#include <doctest/doctest.h>

#include <chrono>
#include <new>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/common/programs.h"
#include "tests/common/samples.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("a run reports its values, traffic, times and memory") {
  const Report report = run_text(kRight, {.repeat = 3});
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "verified");
  CHECK(piece_of(report, "y", 1) == std::vector<double>{1, 2, 3, 4});
  REQUIRE(report.communication.size() == 2);
  const TrafficRow& gather = report.communication[1];
  CHECK(gather.collective == "all_gather");
  CHECK(gather.bytes == 16);
  CHECK(gather.axes == Texts{"world"});
  CHECK(gather.seconds > 0);
  CHECK(gather.waiting_seconds >= 0);
  CHECK(report.run_seconds.size() == 3);

  const Report checked = check_text(kRight);
  CHECK(verdict_of(checked) == "checked");
  CHECK(checked.peak_bytes == report.peak_bytes);
  CHECK(checked.total_bytes() == report.total_bytes());
  CHECK_FALSE(checked.communication[1].seconds);
}

TEST_CASE("a wrong program is a mismatch with a cause, unless nothing is compared") {
  const Report report = run_text(kWrong);
  CHECK(verdict_of(report) == "mismatch");
  CHECK(report.sources.line_number(report.cause.value().span) == 6);
  CHECK(verdict_of(run_text(kWrong, on_ranks(1))) == "verified");
  CHECK(verdict_of(run_text(kWrong, {.verify = false})) == "unverified");
}

TEST_CASE("a run that lacks evidence is inconclusive, with a reason and a remedy") {
  for (const auto& [program, code] :
       {std::pair(kImprecise, "lost-precision"), std::pair(kZeroGradient, "empty-comparison")}) {
    const Report report = run_text(program);
    INFO(text_of(report));
    REQUIRE(verdict_of(report) == "inconclusive");
    CHECK(report.cause);
    REQUIRE(report.first_error() != nullptr);
    CHECK(name_of(report.first_error()->code) == std::string(code));
    CHECK_FALSE(report.first_error()->help.empty());
  }
}

TEST_CASE("an inconclusive run that is over its budget is a mismatch, with the budget as its cause") {
  const Report report = run_text(kImprecise + "budget: {bytes: 1}\n");
  CHECK(verdict_of(report) == "mismatch");
  CHECK(codes_of(report) == Texts{"over-budget", "lost-precision"});
  CHECK(report.sources.line_number(report.cause.value().span) == 7);
}

TEST_CASE("a refusal names the mesh that it was for, if there is one") {
  const std::string program = "mesh: 2\nsteps:\n  - y: all_reduce(ones([2]))\noutputs: [y]\n";
  const Report refused = run_text(program, on_ranks(3));
  CHECK(verdict_of(refused) == "refused");
  CHECK(refused.mesh.value().ranks() == 3);
  CHECK_FALSE(run_text(program + "]").mesh);
}

TEST_CASE("a budget holds up to its bound, and its remedy works") {
  const int64_t peak = check_text(kRight).peak_bytes[0];
  for (const auto& bound :
       std::vector<std::pair<std::string, int64_t>>{{"bytes", 24}, {"collectives", 2}, {"memory", peak}}) {
    const auto within = [&](int64_t most) {
      return kRight + "budget: {" + bound.first + ": " + std::to_string(most) + "}\n";
    };
    CAPTURE(bound.first);
    CHECK(verdict_of(run_text(within(bound.second))) == "verified");
    const std::string over = within(bound.second - 1);
    for (const Report& report : {run_text(over), check_text(over), run_text(over, {.verify = false})}) {
      CHECK(verdict_of(report) == "mismatch");
      REQUIRE(codes_of(report) == Texts{"over-budget"});
      CHECK(report.sources.line_number(report.cause.value().span) == 9);
      CHECK(with_fix(report, report.diagnostics[0]) == within(bound.second));
    }
  }
}

TEST_CASE("what cannot fit is refused in a run, and can still be checked") {
  const std::string huge =
      "mesh: 2\ninputs:\n  x: {shape: [10000000, 10000000]}\nsteps:\n  - y: shard(x)\noutputs: [y]\n";
  const Report report = run_text(huge);
  CHECK(verdict_of(report) == "refused");
  REQUIRE(codes_of(report) == Texts{"too-big"});
  CHECK(has(report.diagnostics[0].message, "memory"));
  CHECK(report.sources.line_number(report.diagnostics[0].span) == 3);
  CHECK(verdict_of(check_text(huge)) == "checked");

  CHECK(codes_of(run_text(kRight, on_ranks(4097))) == Texts{"too-big"});
  CHECK(verdict_of(check_text(kRight, on_ranks(4097))) == "checked");
}

TEST_CASE("whatever the machine throws is a failure, and never a verdict on the program") {
  const auto codes_after = [](const auto& thrown) {
    const Report report =
        run_text(kRight, {.open_backend = [&](const Mesh&) -> std::unique_ptr<Backend> { throw thrown; }});
    CHECK(exit_status(report.verdict) == 3);
    return codes_of(report);
  };
  CHECK(codes_after(std::bad_alloc()) == Texts{"out-of-memory"});
  CHECK(codes_after(std::logic_error("oops")) == Texts{"internal-error"});
  CHECK(codes_after(Failure(Diagnostic{ErrorCode::kDeviceError, "it fell off the bus"})) == Texts{"device-error"});

  const Report late = run_text(kEndless, {.timeout_seconds = 0.05});
  CHECK(verdict_of(late) == "failed");
  CHECK(codes_of(late) == Texts{"timeout"});
}

TEST_CASE("verification, watching and drawing the page all end at the timeout") {
  for (const auto& [slow_phase, remedy] :
       {std::pair("verifying", "add --no-verify"), std::pair("watching", "leave out --watch"),
        std::pair("drawing the page", "leave out --html")}) {
    RunOptions options = {.timeout_seconds = 2, .watch = {"xs"}, .page = true};
    options.progress = [slow = std::string(slow_phase)](const char* phase, double /*done*/) mutable {
      if (phase != slow) return;
      slow.clear();
      std::this_thread::sleep_for(std::chrono::seconds(2));
    };
    const Report report = run_text(kRight, options);
    INFO(text_of(report));
    CHECK(report.ran());
    CHECK(verdict_of(report) == "failed");
    REQUIRE(codes_of(report) == Texts{"timeout"});
    CHECK(has(report.diagnostics[0].help, remedy));
  }
}

TEST_CASE("a watched value is followed beside the reference's") {
  const std::string program = R"(mesh: 2
inputs:
  total: {data: 1, placement: replicated}
steps:
  - repeat: 3
    steps:
      - per_rank:
          - total: all_reduce(total)
outputs: [total]
)";
  const Report report = run_text(program, {.watch = {"total"}});
  REQUIRE(report.watched.size() == 1);
  REQUIRE(report.watched[0].samples.size() == 3);
  const WatchSample& last = report.watched[0].samples[2];
  CHECK(last.iterations == std::vector<int64_t>{2});
  CHECK(last.value == 8);
  CHECK(last.reference == 1);

  const Report misspelt = run_text(program, {.watch = {"totl"}});
  CHECK(verdict_of(misspelt) == "refused");
  CHECK(has(text_of(misspelt), "--watch total"));
}

}  // namespace
}  // namespace spmdrun::testing
