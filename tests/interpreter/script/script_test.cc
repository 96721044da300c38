// The judging of recordings that are written here by hand, so that it is tested without PyTorch and under the
// sanitizers. tests/python checks real scripts.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "interpreter/report/text.h"
#include "interpreter/script/judge.h"
#include "interpreter/script/session.h"
#include "tests/common/samples.h"
#include "tests/common/scratch.h"

namespace spmdrun::testing {
namespace {

using Numbers = std::vector<double>;

// Site n is line n of the script.
class Process {
 public:
  Process& event(const std::string& kind, const std::string& fields) {
    events += R"({"event":")" + kind + "\"," + fields + "}\n";
    return *this;
  }

  int value(const std::string& name, int line, const Numbers& numbers, const std::string& fields, int operand = -1) {
    event("value",
          fmt::format(R"("name":"{0}","key":"{0}","site":{1},"step":0,"operands":[{2}],{3},)"
                      R"("tensor":{{"shape":[{4}],"offset":{5},"is_float":true}})",
                      name, line, operand < 0 ? "" : std::to_string(operand), fields, numbers.size(), tensors.size()));
    tensors.append(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double));
    return values_++;
  }

  Process& call(const std::string& name, int line, const std::string& fields, const std::string& members = "0,1") {
    event("call",
          fmt::format(R"("name":"{}","group":"0","members":[{}],"site":{},"dtype":"float","element_bytes":4,{})", name,
                      members, line, fields));
    return event("wait", fmt::format(R"("call":{},"site":{})", calls_++, line));
  }

  void step(const Numbers& weights, const Numbers& gradient, int operand) {
    Numbers after = weights;
    for (size_t i = 0; i < after.size(); ++i) after[i] -= 0.1 * gradient[i];
    event("parameter", fmt::format(R"("initial":{},"positions":[])", value("w", 5, weights, R"("role":"initial")")));
    const int before = value("w.grad", 5, gradient, R"("role":"gradient")", operand);
    event("update", fmt::format(R"("parameter":0,"gradient":{},"weights":{})", before,
                                value("w", 5, after, R"("role":"weights")")));
  }

  std::string events;
  std::string tensors;

 private:
  int values_ = 0;
  int calls_ = 0;
};

Report judged(const std::vector<Process>& ranks, const Process& one_device = {}) {
  const Scratch scratch;
  const std::string path = scratch.write("train.py", "one\ntwo\nthree\nfour\nfive\n");
  std::string sites;
  for (int line = 0; line <= 5; ++line)
    sites += fmt::format(R"({{"event":"site","frames":[["{0}",{1},{1},0,3]]}})", path, line) + "\n";
  int files = 0;
  const auto recording = [&](const Process& process) {
    const std::string stem = std::to_string(files++);
    scratch.write(stem + ".events", sites + process.events + R"({"event":"end","how":"finished"})" + "\n");
    scratch.write(stem + ".tensors", process.tensors);
    return script::ProcessRecording(scratch.path(stem));
  };
  Report report;
  script::SourceMap sources(path, report.sources);
  script::Runs runs{.one_device = recording(one_device)};
  runs.one_device.read_more();
  for (const Process& rank : ranks) runs.ranks.push_back(recording(rank));
  try {
    runs.matches = script::follow(runs.ranks, sources, Seconds(60), [] {});
    script::judge(runs, 2, sources, report);
  } catch (const Refusal& refusal) {
    report.stop(Verdict::kRefused, refusal.diagnostics);
  }
  return report;
}

// "mismatch differs-from-one-device 3"
std::string outcome_of(const Report& report) {
  const Diagnostic* error = report.first_error();
  if (error == nullptr) return std::string(name_of(report.verdict));
  return fmt::format("{} {} {}", name_of(report.verdict), name_of(error->code),
                     report.sources.line_number(error->span));
}

constexpr const char* kForward = R"("is_trained":true,"computes":true)";
constexpr const char* kBackward = R"("is_trained":true,"computes":true,"is_backward":true)";

Process one_device_with(const Numbers& activations, const Numbers& weights, const Numbers& gradient) {
  Process process;
  const int local = process.value("mm", 2, gradient, kBackward, process.value("addmm", 1, activations, kForward));
  process.step(weights, gradient, process.value("all_reduce", 3, gradient, R"("is_trained":true)", local));
  return process;
}

Process rank_with(const Numbers& activations, const Numbers& weights, const Numbers& own, const Numbers& reduced) {
  Process process;
  const int local = process.value("mm", 2, own, kBackward, process.value("addmm", 1, activations, kForward));
  process.call("all_reduce", 3, R"("op":"sum","sends":[2,2],"receives":[2,2])");
  process.step(weights, reduced, process.value("all_reduce", 3, reduced, R"("is_trained":true,"call":0)", local));
  return process;
}

TEST_CASE("data parallelism is verified only with the right factor and different rows") {
  const Process whole = one_device_with({1, 2, 3, 4}, {5, 6}, {2, 3});
  const auto with_result = [&](const Numbers& reduced) {
    return judged({rank_with({1, 2}, {5, 6}, {1, 5}, reduced), rank_with({3, 4}, {5, 6}, {3, 1}, reduced)}, whole);
  };
  const Report right = with_result({2, 3});
  CHECK(outcome_of(right) == "verified");
  CHECK(right.total_bytes() == 16);
  CHECK(has(report_text(right).all(), "weights after step 1: w"));
  const Report summed = with_result({4, 6});
  CHECK(outcome_of(summed) == "mismatch differs-from-one-device 3");
  CHECK(summed.outputs.at(0).ratio == 2);
  CHECK(outcome_of(with_result({2, 3.000001})) == "mismatch differs-from-one-device 3");
  const Process alike = rank_with({1, 2, 3, 4}, {5, 6}, {2, 3}, {2, 3});
  CHECK(outcome_of(judged({alike, alike}, whole)) == "inconclusive equal-data 0");
  CHECK(outcome_of(judged({alike, rank_with({3, 4}, {5, 7}, {2, 3}, {2, 3})}, whole)) == "mismatch replicas-differ 5");
  CHECK(outcome_of(judged({{}, {}})) == "inconclusive nothing-to-compare 0");
}

TEST_CASE("a shard is found by its values, or else by its shape, and every element has to be on some rank") {
  const auto with_shards = [](const Numbers& whole, const Numbers& first, const Numbers& second, const Numbers& a,
                              const Numbers& b) {
    return outcome_of(judged({rank_with({1, 2}, first, a, a), rank_with({3, 4}, second, b, b)},
                             one_device_with({1, 2, 3, 4}, whole, {1, 2, 3})));
  };
  CHECK(with_shards({5, 6, 7}, {7, 5}, {6, 0}, {3, 1}, {2, 9}) == "verified");
  CHECK(with_shards({5, 6, 7}, {7, 5}, {6, 0}, {1, 2}, {3, 0}).starts_with("mismatch"));
  CHECK(with_shards({5, 6, 7}, {5, 6}, {5, 6}, {1, 2}, {1, 2}).starts_with("mismatch"));
  CHECK(with_shards({1, 1, 1}, {1, 1}, {1, 0}, {1, 2}, {3, 0}) == "verified");
  CHECK(with_shards({1, 1, 1}, {1}, {1}, {1}, {2}) == "inconclusive runs-differ 5");
}

TEST_CASE("calls that cannot end are refused where they wait") {
  const std::string sum = R"("op":"sum","sends":[2,2],"receives":[2,2])";
  CHECK(outcome_of(judged({Process(), Process().call("all_reduce", 4, sum)})) == "refused would-hang 4");
  CHECK(outcome_of(judged({Process().call("barrier", 1, R"("step":0)"), Process().call("all_reduce", 4, sum)})) ==
        "refused would-hang 4");
  const auto message = [](Process process, const std::string& name, int peer, const std::string& members) {
    return process.call(name, 2, fmt::format(R"("peer":{},"{}":[2])", peer, name == "send" ? "sends" : "receives"),
                        members);
  };
  const Report ring = judged({message({}, "send", 1, "0,1"), message({}, "send", 0, "0,1")});
  CHECK(outcome_of(ring) == "refused would-hang 2");
  CHECK(ring.diagnostics.at(0).cycle_length == 2);
  // A group need not lie along an axis, and a recv may take any sender.
  CHECK(outcome_of(judged({message({}, "recv", -1, "0,2"), {}, message({}, "send", 0, "0,2")})) ==
        "inconclusive nothing-to-compare 0");
  CHECK(outcome_of(judged({message({}, "recv", -1, "0,2"), message({}, "send", 0, "0,1"), {}})) ==
        "refused would-hang 2");
}

TEST_CASE("a transposed tensor is refused unless its peers are transposed too") {
  const auto reduces = [](int line, const std::string& kind, const std::string& strides) {
    return Process().call("all_reduce", line,
                          fmt::format(R"("layouts":[{{"kind":"{}","shape":[2,2],"strides":[{}]}}])", kind, strides));
  };
  const Process transposed = reduces(2, "permuted", "1,2");
  CHECK(outcome_of(judged({reduces(1, "contiguous", "2,1"), transposed})) == "refused not-contiguous 2");
  CHECK(outcome_of(judged({reduces(1, "strided", "4,1"), {}})) == "refused not-contiguous 1");
}

TEST_CASE("a Python that cannot record fails with its own words, and its folder goes") {
  const Scratch scratch;
  const std::string python = scratch.write("python", "#!/bin/sh\necho \"$4\" >\"$0.folder\"\necho 'no torch here'\n");
  std::filesystem::permissions(python, std::filesystem::perms::owner_all);
  try {
    script::Session session({.python = python, .scripts = {"train.py"}});
    session.start(0, script::Session::kRanks, 2);
    poll_until(deadline_after(Seconds(60)), [&] {
      session.require_alive();
      return false;
    });
    FAIL("the end of Python was not noticed");
  } catch (const Failure& failure) {
    CHECK(failure.diagnostics.at(0).traceback == "no torch here\n");
  }
  const std::string folder = scratch.read("python.folder");
  CHECK(has(folder, "/spmdrun-"));
  CHECK_FALSE(std::filesystem::exists(folder.substr(0, folder.find('\n'))));
  CHECK_THROWS_AS(script::Session({.python = scratch.path("missing")}), Failure);
}

}  // namespace
}  // namespace spmdrun::testing
