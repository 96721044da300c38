#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/perf/accounts.h"
#include "interpreter/perf/hardware.h"
#include "interpreter/perf/predict.h"
#include "tests/common/programs.h"
#include "tests/interpreter/perf/counted_run.h"
#include "tests/interpreter/perf/planned.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("for every program, a plan has the bytes that a run sends and allocates") {
  int programs = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("programs")) {
    if (entry.path().extension() != ".yaml") continue;
    const ProgramFile file = {entry.path()};
    const Report plan = check_only(file, on_hardware());
    const CountedRun run = run_counted(file);
    INFO(file.path, text_of(plan));
    if (run.report.verdict == Verdict::kRefused) {
      CHECK((plan.sources.text(0).find("expect_verdict: refused") != std::string::npos ||
             syntax::is_library(plan.sources, 0)));
      continue;
    }
    ++programs;
    REQUIRE(plan.prediction != nullptr);
    CHECK(run.report.total_bytes() == run.bytes_posted);
    const bool is_bound = std::ranges::count(codes_of(plan), "upper-bound") > 0;
    CHECK((is_bound ? plan.total_bytes() >= run.bytes_posted : plan.total_bytes() == run.bytes_posted));
    CHECK(run.report.peak_bytes == run.bytes_allocated);
    // Only a plan follows a `schedule`, which holds several micro-batches at once.
    const bool has_schedule = plan.sources.text(0).find("  schedule: ") != std::string::npos;
    CHECK((has_schedule ? check_only(file) : plan).peak_bytes == run.bytes_allocated);
    CHECK(plan.prediction->memory.peak_bytes() >= std::ranges::max(plan.peak_bytes));
  }
  CHECK(programs >= 20);
}

TEST_CASE("a collective's time follows from the slowest link that its group crosses") {
  const auto seconds = [](const std::string& axis, const std::string& step, const std::string& hardware = kToy) {
    return predicted("mesh: {dp: 2, tp: 4}\ninputs:\n  x: {shape: [250], placement: {" + axis +
                         ": partial}}\nsteps:\n  - y: " + step + "(x, axis=" + axis + ")\noutputs: [y]\n",
                     hardware)
        .seconds;
  };
  CHECK(seconds("tp", "all_reduce") == about(1.5));
  CHECK(seconds("tp", "reduce_scatter") == about(0.75));
  CHECK(seconds("tp", "reduce") == about(1));
  CHECK(seconds("dp", "all_reduce") == about(100));
  CHECK(seconds("tp", "all_reduce", "like: h100\ninside_node: {latency: 1}") == about(6, 1e-4));
}

TEST_CASE("a plan says what bounds the step, and hides what overlaps") {
  const auto program = [](int elements) {
    return "mesh: 2\ninputs:\n  a: {shape: [100, 100], placement: replicated}\n  g: {shape: [" +
           std::to_string(elements) +
           "], placement: partial}\nsteps:\n  - g: all_reduce(g)\n  - b: a @ a\noutputs: [g, b]\n";
  };
  CHECK(predicted(program(125)).bound() == "compute");
  CHECK(predicted(program(500)).bound() == "communication");
  CHECK(predicted(program(125)).product_operations == 4e6);
  CHECK(predicted(program(125)).seconds == about(1.5));
  CHECK(predicted(program(125), kToy + "overlap: true").seconds == about(1));
  CHECK(predicted(program(500), kToy + "overlap: true").seconds == about(2));
  CHECK(predicted(program(125), kToy + "devices: 1").seconds == about(3));
}

TEST_CASE("a pipeline's bubble counts, also in a loop too long to play") {
  const std::string instant = kInstantLinks;
  for (const int batches : {1, 8, 1'000'000}) {
    const Prediction prediction = predicted(R"(mesh: 4
inputs:
  x: {shape: [100, 100]}
  w: {shape: [100, 100], placement: replicated}
steps:
  - repeat: )" + std::to_string(batches) + R"(
    steps:
      - y: send(send(send(x @ w, to=1) @ w, to=2) @ w, to=3) @ w
outputs: [y]
)",
                                            instant);
    CHECK(prediction.seconds == about(batches + 3, 1e-3));
    CHECK(prediction.compute_seconds == about(batches, 1e-3));
    if (batches < 100) CHECK(prediction.idle_seconds == about(3, 1e-3));
  }
}

TEST_CASE("a plan enforces the budget, and warns of what does not fit") {
  const std::string program = "mesh: 2\ninputs:\n  x: {shape: [1000000000]}\nsteps:\n  - y: shard(x)\noutputs: [y]\n";
  const Report plan = check_text(program, on_hardware(kToy));
  CHECK(verdict_of(plan) == "checked");
  CHECK(codes_of(plan) == std::vector<std::string>{"does-not-fit"});
  CHECK(codes_of(check_text(program, on_hardware())).empty());
  for (const char* budget : {"bytes: 1000", "memory: 1000", "collectives: 0"}) {
    CHECK(verdict_of(check_text(program + "budget: {" + budget + "}\n", on_hardware())) == "mismatch");
  }
}

TEST_CASE("DDP and ZeRO need the memory that their formulas give") {
  constexpr double kParameters = 128.0 * 4096 * 4096;
  constexpr double kRanks = 16;
  const std::vector<double> bytes_each = {16, 4 + 12 / kRanks, 2 + 14 / kRanks, 16 / kRanks};
  for (int stage = 0; stage < 4; ++stage) {
    RunOptions options = on_hardware();
    options.overrides = {.ranks = 16, .params = {{"L", "128"}, {"D", "4096"}, {"stage", std::to_string(stage)}}};
    const Report plan = check_only({"programs/planning/zero.yaml"}, options);
    CAPTURE(stage);
    REQUIRE(plan.prediction != nullptr);
    // Beside the model's state are one layer's temporaries.
    const double beside = peak_of(plan) - bytes_each[stage] * kParameters;
    CHECK(beside >= 0);
    CHECK(beside <= 8.0 * 4096 * 4096);

    options = {.overrides = {.params = {{"stage", std::to_string(stage)}}}};
    CHECK(verdict_of(run_program({"programs/planning/zero.yaml"}, options)) == "verified");
  }
}

TEST_CASE("the planned Llama refuses stages that would leave layers out") {
  const Report plan =
      check_only({"programs/planning/llama.yaml"}, {.overrides = {.mesh = {{"pp", 32}}, .params = {{"large", "1"}}}});
  CHECK(verdict_of(plan) == "refused");
  CHECK(text_of(plan).find("whole layers") != std::string::npos);
}

TEST_CASE("a 70-billion-parameter model is planned on 16,384 ranks") {
  RunOptions options = on_hardware();
  options.overrides = {.mesh = {{"dp", 128}, {"pp", 16}, {"tp", 8}}, .params = {{"large", "1"}}, .dtype = DType::kBF16};
  const Report plan = check_only({"programs/planning/llama.yaml"}, options);
  REQUIRE(verdict_of(plan) == "checked");
  CHECK(plan.peak_bytes.size() == 16384);
  CHECK(peak_of(plan) < 80e9);
  // With recomputation, 8 operations for each parameter and token, and somewhat more for attention.
  const double ratio = plan.prediction->product_operations / (8 * 69e9 * 128 * 32 * 4096);
  CHECK((ratio > 1 && ratio < 1.1));
  // The stages' times are not added to one another's, and none sends faster than its link.
  for (const TrafficRow& row : plan.accounts->rows) {
    CHECK(row.seconds.value() + row.waiting_seconds.value() <= plan.prediction->seconds);
    CHECK(row.bus_bandwidth() <= 450e9);
  }
  // 1F1B's bubble, (P - 1) / (M + P - 1), is a little less on the stage that also has the head.
  CHECK(plan.prediction->idle_seconds / plan.prediction->seconds == about(15.0 / 47, 0.15));
}

TEST_CASE("calibration recovers the figures of a machine that follows the model") {
  const std::string machine =
      "memory_bytes: 1e12\nflops: {f64: 1e10, f32: 4e10, bf16: 4e10, f16: 4e10}\nmemory_bandwidth: 2e10\n"
      "functions_per_second: 1e8\nlaunch_seconds: 1e-6\nranks_per_node: 8\n"
      "inside_node: {latency: 2e-6, bandwidth: 3e9}\nbetween_nodes: {bandwidth: 1}\n";
  Hardware found = calibrate(4, [&](const std::string& program) { return predicted(program, machine).seconds; });
  found.memory_bytes = 1e9;
  found = *on_hardware(hardware_yaml(found)).hardware;
  CHECK(found.flops[0] == about(1e10, 0.01));
  CHECK(found.flops[1] == about(4e10, 0.01));
  CHECK(found.memory_bandwidth == about(2e10, 0.01));
  CHECK(found.functions_per_second == about(1e8, 0.01));
  CHECK(found.launch_seconds == about(1e-6, 0.01));
  CHECK(found.inside_node.latency == about(2e-6, 0.01));
  CHECK(found.inside_node.bandwidth == about(3e9, 0.01));
}

TEST_CASE("a hardware file takes the spellings that a program does") {
  const auto read = [](const std::string& text) { return hardware_yaml(*on_hardware(text).hardware); };
  CHECK(read(R"(x-link: &link {latency: 1E-3, bandwidth: 1_000}
like: h100
flops: {float64: 0x10, fp32: 2., torch.bfloat16: 3e3}
inside_node: *link
between_nodes: {<<: *link, bandwidth: 0o10}
functions_per_second: .inf
overlap: FALSE
)") == read(R"(like: h100
flops: {f64: 16, f32: 2, bf16: 3000}
inside_node: {latency: 0.001, bandwidth: 1000}
between_nodes: {latency: 0.001, bandwidth: 8}
functions_per_second: inf
overlap: false
)"));
  CHECK(on_hardware(kToy + "overlap: True").hardware->overlap);
}

TEST_CASE("a wrong hardware file is refused with its cause") {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"", "a map from keys to figures"},
      {"memory_bytes: 1e9", "no memory_bandwidth"},
      {"like: h1000", "no preset"},
      {"like: h100\nmemory_bandwith: 1e9", "did you mean `memory_bandwidth`"},
      {"like: h100\nmemory_bytes: 80 GB", "without a unit"},
      {"like: h100\nmemory_bytes: .nan", "plain number"},
      {"like: h100\nranks_per_node: 2.5", "whole number"},
      {"like: h100\ninside_node: {latency: -1}", "0 or more"},
      {"like: h100\nflops: 1e12", "must be a map"},
      {"like: h100\nflops: {f32: 1e12, float32: 2e12}", "flops.f32 is given twice"},
      {"like: h100\nattention_efficiency: {forward: 46}", "write 0.5 for 50%"},
      {"like: h100\nattention_efficiency: 0.5", "must be a map"},
      {"like: h100\nfused_attention: off_", "fused_attention must be true or false"},
      {"like: h100\nmultiprocessors: 0", "whole number"},
      {"like: h100\noverlap: inf", "true or false"},
      {"like: h100\noverlap: maybe", "true or false"},
  };
  for (const auto& file : files) {
    std::string said = "accepted";
    try {
      on_hardware(file.first);
    } catch (const Refusal& refusal) {
      said = refusal.diagnostics[0].message + "; " + refusal.diagnostics[0].help;
    }
    INFO(said);
    CHECK(said.find(file.second) != std::string::npos);
  }
}

}  // namespace
}  // namespace spmdrun::testing
