#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "interpreter/perf/timeline.h"
#include "interpreter/report/formats.h"
#include "tests/interpreter/report/samples.h"

namespace spmdrun {
namespace {

using nlohmann::json;

TEST_CASE("the JSON report has the contract's fields") {
  const json report = json::parse(report_json(mismatch_with("y")));
  const json expected = json::parse(R"({"version": 1, "verdict": "mismatch", "backend": "cpu", "ranks": 2,
      "diagnostics": [{"severity": "warning", "code": "redundant-sync", "line": 2, "column": 8, "message": "y", "help": "y"}],
      "outputs": [{"name": "y", "shape": [2], "ok": false, "rel_error": 0.75, "tolerance": 2e-6, "ratio": 0.25}],
      "cause": {"line": 2, "message": "it is divided twice", "iterations": [2]},
      "communication": [{"line": 2, "collective": "all_reduce", "backward": false, "calls": 3, "bytes": 48,
                         "seconds": 0.5, "waiting_seconds": 0.25, "axes": ["world"], "tensors": {"y": 48}}],
      "peak_bytes": [96, 48], "timing": {"median_seconds": 2.5}})")
                            .flatten();
  const json flat = report.flatten();
  for (const auto& field : expected.items()) {
    CAPTURE(field.key());
    CHECK(flat.at(field.key()).dump() == field.value().dump());
  }
  CHECK_FALSE(report["outputs"][0].contains("pieces"));
  CHECK(json::parse(report_json(mismatch_with("y"), true))["outputs"][0]["pieces"].dump() ==
        R"([{"dtype":"f32","shape":[2],"values":[0.0,1.0]},null])");
}

TEST_CASE("a diagnostic has its trail, and says how far its fix was checked") {
  Report report = fixed_mismatch_with("x");
  const auto error = [&] { return json(json::parse(report_json(report))["diagnostics"][0]); };
  CHECK(error()["trail"] == json::parse(R"([{"line": 2, "column": 8, "message": "x"},
                                            {"line": null, "column": null, "message": "it stays so"}])"));
  CHECK(error()["fix_check"] == "verifies");
  report.diagnostics[0].fix_check = FixCheck::kCompiles;
  CHECK(error()["fix_check"] == "compiles");
  report = mismatch_with("x");
  CHECK(error().at("fix_check").is_null());
  CHECK(error().at("trail") == json::array());
}

TEST_CASE("a hang has the first ranks of its cycle, and its length") {
  Report report = mismatch_with("x");
  const auto error = [&] { return json(json::parse(report_json(report))["diagnostics"][0]); };
  CHECK(error().at("cycle") == json::array());
  CHECK(error().at("cycle_length") == 0);
  report.diagnostics[0].cycle = {{3, "send", report.cause->span}, {1, "recv", {}}};
  report.diagnostics[0].cycle_length = 40;
  CHECK(error()["cycle"] == json::parse(R"([{"rank": 3, "call": "send", "line": 2, "column": 8},
                                            {"rank": 1, "call": "recv", "line": null, "column": null}])"));
  CHECK(error()["cycle_length"] == 40);
}

TEST_CASE("a step names its ranks only if not all take it") {
  Report report = mismatch_with("x");
  CHECK_FALSE(json::parse(report_json(report))["steps"][0].contains("ranks"));
  report.steps[0].ranks = "rank 1";
  CHECK(json::parse(report_json(report))["steps"][0]["ranks"] == "rank 1");
}

TEST_CASE("an output tells whether it is inconclusive, and which test it passed") {
  Report report = inconclusive_with("y");
  for (const Criterion criterion :
       {Criterion::kTolerance, Criterion::kAudit, Criterion::kElementwise, Criterion::kRelError}) {
    report.outputs.push_back({.ok = true, .passed_by = criterion});
  }
  const json written = json::parse(report_json(report));
  CHECK(written["verdict"] == "inconclusive");
  CHECK(written["cause"]["line"] == 2);
  json results;
  for (const json& output : written["outputs"]) {
    results.push_back({output.at("ok"), output.at("inconclusive"), output.at("passed_by")});
  }
  CHECK(results == json::parse(R"([[false, true, null], [true, false, "tolerance"], [true, false, "audit"],
                                   [true, false, "elementwise"], [true, false, "rel_error"]])"));
}

TEST_CASE("a report that stopped before there was a program has every field but the cause") {
  Report stopped;
  stopped.stop(Verdict::kFailed, {{ErrorCode::kDeviceError, "message"}});
  const json report = json::parse(report_json(stopped));
  for (const char* key : {"version", "backend", "ranks", "outputs", "communication", "peak_bytes"})
    CHECK(report.contains(key));
  CHECK(report["verdict"] == "failed");
  CHECK(report["timing"].at("median_seconds").is_null());
  CHECK(report["diagnostics"][0].at("line").is_null());
  CHECK_FALSE(report.contains("cause"));
}

TEST_CASE("JSON stays valid for NaN, infinity and any bytes") {
  Report report = mismatch_with(std::string("\"\\\0\n重\xff", 8));
  report.outputs[0].rel_error = NAN;
  report.outputs[0].tolerance = INFINITY;
  const json output = json::parse(report_json(report))["outputs"][0];
  CHECK(output["rel_error"].is_null());
  CHECK(output["tolerance"].is_null());
  CHECK(output["name"] == std::string("\"\\\0\n重\xef\xbf\xbd", 10));
}

TEST_CASE("JSON keeps the value of a text that would be a command in a CI log") {
  const std::string text = report_json(mismatch_with("##[error]"));
  CHECK_FALSE(has(text, "##["));
  CHECK(json::parse(text)["program"] == "##[error]");
}

TEST_CASE("a trace is JSON for any bytes, and an arrow's ends lie within their slices") {
  Report report = mismatch_with("\"\\\t重\xff");
  const Span call = report.communication[0].span;
  // The times are half a nanosecond over, so that they truncate as written.
  const RankLog sender = {{{LoggedStep::kPost, 0, 7, {1}}}, {{0, 0, 1000.5e-9, {1000e-9}}}};
  const RankLog receiver = {{{LoggedStep::kFinish, 1, 7}}, {{0, 0, 500.5e-9, {1749.5e-9, 1250.5e-9}}}};
  report.timeline = std::make_shared<const Timeline>(
      Timeline{{sender, receiver}, {{call, call, false, "send"}, {call, call, true, "send"}}});
  std::map<std::string, std::vector<json>> phases;
  for (const json& event : json(json::parse(chrome_trace(report)).at("traceEvents")))
    phases[event.at("ph")].push_back(event);
  const json& post = phases["X"].at(0);
  const json& finish = phases["X"].at(1);
  CHECK(post.at("name") == "2: all_reduce(x) [post send]");
  CHECK(finish.at("dur") == 3.0);
  CHECK(finish.at("args").at("line") == 2);
  CHECK(finish.at("args").at("waiting_us") == 1.25);
  CHECK(phases["s"].at(0).at("ts") == 1.001);
  CHECK(phases["s"].at(0).at("tid") == post.at("tid"));
  CHECK(phases["f"].at(0).at("ts") == 3.499);
  CHECK(phases["f"].at(0).at("tid") == finish.at("tid"));
}

TEST_CASE("a suite's JSON counts what passed") {
  const json suite = json::parse(
      suite_json({{"--ranks 2", "mismatch", "", 1, mismatch_with("a")}, {"", "verified", "", 1, mismatch_with("b")}}));
  CHECK(suite["verdict"] == "mismatch");
  CHECK(suite["passed"] == 1);
  CHECK(suite["failed"] == 1);
  CHECK(suite["tests"][0]["name"] == "a --ranks 2");
  CHECK(suite["tests"][1]["report"]["cause"]["line"] == 2);
}

}  // namespace
}  // namespace spmdrun
