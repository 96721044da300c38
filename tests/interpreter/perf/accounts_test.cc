#include "interpreter/perf/accounts.h"

#include <doctest/doctest.h>
#include <sys/resource.h>

#include <chrono>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "interpreter/perf/timeline.h"
#include "interpreter/report/formats.h"
#include "tests/common/programs.h"
#include "tests/interpreter/perf/counted_run.h"

namespace spmdrun::testing {
namespace {

using doctest::Approx;
using Numbers = std::vector<double>;

const std::string kTraining = R"(mesh: {dp: 2, tp: 2}
inputs:
  x: {shape: [4, 6], placement: {dp: sharded(0)}}
  w: {shape: [6, 2], placement: {tp: sharded(0)}}
  b: {shape: [2], placement: replicated}
steps:
  - repeat: 5
    steps:
      - loss: mean((x @ all_gather(w, axis=tp) + b) ** 2)
      - dw, db: grad(loss, w, b)
      - dw, db: all_reduce(dw, db, axis=dp)
      - w, b: w - 0.1 * dw, b - 0.1 * db
outputs: [w, b]
)";

std::vector<TrafficRow> rows_of(const Report& report, TrafficRow::Level level) {
  std::vector<TrafficRow> rows = report.accounts->rows;
  std::erase_if(rows, [&](const TrafficRow& row) { return row.level != level; });
  return rows;
}

// `more` follows the operand.
std::string summing(const std::string& pieces, const std::string& more, int times = 1) {
  return "mesh: 2\ninputs:\n  g: {pieces: " + pieces +
         ", placement: partial}\nsteps:\n  - total: 0\n  - repeat: " + std::to_string(times) +
         "\n    steps:\n      - total: total + all_reduce(g, " + more + ")\nexpect:\n  total: {rel_error: 10}\n";
}

TEST_CASE("every level of the accounts adds up to what the transport saw") {
  const CountedRun run = run_counted({"test.yaml", kTraining}, {.itemize = true});
  INFO(text_of(run.report));
  REQUIRE(verdict_of(run.report) == "unverified");
  CHECK(run.bytes_posted == 5 * (96 + 96 + 32));
  for (const TrafficRow::Level level :
       {TrafficRow::kStep, TrafficRow::kTensor, TrafficRow::kAxis, TrafficRow::kIteration, TrafficRow::kCall}) {
    int64_t bytes = 0;
    for (const TrafficRow& row : rows_of(run.report, level)) {
      bytes += row.bytes;
      CHECK(row.seconds > 0);
    }
    CHECK(bytes == run.bytes_posted);
  }
  const std::vector<TrafficRow> tensors = rows_of(run.report, TrafficRow::kTensor);
  REQUIRE(tensors.size() == 3);
  CHECK(tensors[2].tensor == "db");
  CHECK(tensors[2].bytes == 5 * 32);
  CHECK(tensors[2].calls == 5);
  const std::vector<TrafficRow> iterations = rows_of(run.report, TrafficRow::kIteration);
  REQUIRE(iterations.size() == 5);
  CHECK(iterations[4].iterations == std::vector<int64_t>{4});
  CHECK(iterations[4].bytes == 96 + 96 + 32);
  CHECK(rows_of(run.report, TrafficRow::kCall).size() == 15);
  CHECK(rows_of(run.report, TrafficRow::kCompute).size() >= 3);
}

TEST_CASE("forward and backward traffic stand apart") {
  const Report report = check_text(R"(mesh: 2
inputs:
  x: {shape: [4, 4], placement: sharded(0)}
  w: {shape: [4, 4], placement: sharded(0)}
steps:
  - dw: grad(sum(x @ all_gather(w)), w)
outputs: [dw]
)");
  const std::vector<TrafficRow> axes = rows_of(report, TrafficRow::kAxis);
  REQUIRE(axes.size() == 2);
  CHECK((!axes[0].backward && axes[1].backward));
  CHECK((axes[0].bytes == 64 && axes[1].bytes == 64));
  CHECK_FALSE(axes[0].seconds);
}

TEST_CASE("bus bandwidth has nccl-tests' factors") {
  const Report report = run_text(R"(mesh: {dp: 3, tp: 4}
inputs:
  p: {shape: [100], placement: {tp: partial}}
steps:
  - a: all_reduce(p, axis=tp)
  - s: reduce_scatter(p, axis=tp)
  - b: all_gather(s, axis=tp)
  - r: reduce(p, axis=tp)
  - c: broadcast(r, axis=tp)
  - d: send(r, to=1, axis=tp)
outputs: [a, b, c, d]
)");
  Numbers factors;
  for (const TrafficRow& row : rows_of(report, TrafficRow::kStep)) {
    factors.push_back(row.bus_bytes / 400);
    CHECK(row.bus_bandwidth().value() == Approx(row.bus_bytes / row.seconds.value()));
  }
  CHECK(factors == Numbers{1.5, 0.75, 0.75, 1, 1, 1});
}

TEST_CASE("the time that a late peer costs is waiting") {
  std::unique_ptr<Backend> inner;
  RunOptions options = {.verify = false, .timeline = true};
  options.open_backend = [&](const Mesh& mesh) {
    inner = open_cpu_backend_on(mesh, 1);
    auto backend = std::make_unique<WatchedBackend>(*inner, mesh);
    backend->on_launch = [](int rank, const Kernel& /*kernel*/, int /*instruction*/) {
      if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    };
    return backend;
  };
  const Report report =
      run_text("mesh: 2\ninputs:\n  x: {shape: [4], placement: partial}\nsteps:\n  - y: all_reduce(-x)\noutputs: [y]\n",
               options);
  CHECK(report.communication.at(0).waiting_seconds >= 0.02);
  CHECK(rows_of(report, TrafficRow::kCompute).at(0).seconds >= 0.02);
  CHECK(report.timeline->ranks[0].events.back().time.waiting_seconds >= 0.019);
}

TEST_CASE("a timeline has every execution in order, and arrows along the data") {
  const Report report = run_text(kTraining, {.repeat = 2, .timeline = true});
  REQUIRE(report.timeline->ranks.size() == 4);
  CHECK_FALSE(report.timeline->is_cut);
  const nlohmann::json events = nlohmann::json::parse(chrome_trace(report)).at("traceEvents");
  const auto nanoseconds = [](const nlohmann::json& time) { return std::llround(time.get<double>() * 1000); };
  std::map<int, int64_t> ends;
  std::map<int, int> finishes;
  std::map<std::pair<int, int64_t>, std::string> names;  // by rank and start
  int arrows = 0;
  for (size_t i = 0; i < events.size(); ++i) {
    const nlohmann::json& event = events[i];
    if (event.at("ph") != "X" && event.at("ph") != "s") continue;
    const int rank = event.at("tid").get<int>() - 2;
    const int64_t begin = nanoseconds(event.at("ts"));
    if (event.at("ph") == "X") {
      CHECK((ends[rank] <= begin && nanoseconds(event.at("dur")) > 0));
      ends[rank] = begin + nanoseconds(event.at("dur"));
      finishes[rank] += event.at("cat") == "finish" ? 1 : 0;
      names[{rank, begin}] = event.at("name");
      continue;
    }
    ++arrows;
    const int peer = rank ^ (names.at({rank, begin - 1}).ends_with("[post all_gather]") ? 1 : 2);
    CHECK(events.at(i + 1).at("tid") == peer + 2);
    CHECK(begin <= nanoseconds(events.at(i + 1).at("ts")) + 1);
  }
  CHECK(finishes == std::map<int, int>{{0, 10}, {1, 10}, {2, 10}, {3, 10}});
  CHECK(arrows == 40);
}

TEST_CASE("a record that is too long is cut, with a warning, and the totals stay whole") {
  const Report report = run_text(
      "mesh: 64\ninputs:\n  x: {shape: [1], placement: partial}\nsteps:\n  - repeat: 4000\n    steps:\n"
      "      - y: all_reduce(x)\noutputs: [y]\n",
      {.verify = false, .itemize = true, .timeline = true});
  CHECK(codes_of(report) == std::vector<std::string>{"record-cut", "record-cut"});
  CHECK(report.timeline->is_cut);
  CHECK(rows_of(report, TrafficRow::kCall).size() < 4000);
  CHECK(rows_of(report, TrafficRow::kStep).at(0).calls == 4000);
}

TEST_CASE("names stay text in a spreadsheet") {
  CHECK(csv_text("a, \"b\"") == R"("a, ""b""")");
  for (const std::string name : {"-x", "=1+1", "@a", "+w", "1e5", "true", "NaN", "dec1", "'a"}) {
    CHECK(csv_text(name) == "\"'" + name + "\"");
  }
  CHECK(csv_text("decoder1") == "\"decoder1\"");
}

TEST_CASE("each codec gives the values, the bytes and the error that its definition says") {
  struct Case {
    std::string codec;
    std::string pieces;
    Numbers exact;
    Numbers decoded;
    int64_t encoded_bytes;
  };
  const std::vector<Case> cases = {
      {"fp16", "[[2049, 1], [0, 0.5]]", {2049, 1.5}, {2048, 1.5}, 4},
      {"bf16", "[[257, 1], [0, 0.5]]", {257, 1.5}, {256, 1.5}, 4},
      {"int8", "[[127, 0.75, -3.25], [-254, 2.5, 0]]", {-127, 3.25, -3.25}, {-127, 3, -3}, 3 + 4},
      {"sign", "[[1, -2, 6], [-4, -1, 1]]", {-3, -3, 7}, {1, -5, 5}, 1 + 4},
      {"topk(0.3)", "[[1, -5, 2, 0.5], [4, 0, 1, -3]]", {5, -5, 3, -2.5}, {4, -5, 2, -3}, 16},
      // The sum has rank 1, though neither term does.
      {"powersgd(1)",
       "[[[1, 0, 0], [0, 4, 0], [0, 0, 9]], [[0, 2, 3], [2, 0, 6], [3, 6, 0]]]",
       {1, 2, 3, 2, 4, 6, 3, 6, 9},
       {1, 2, 3, 2, 4, 6, 3, 6, 9},
       24},
  };
  for (const Case& each : cases) {
    const std::string program = summing(each.pieces, "codec=" + each.codec);
    const Report report = run_text(program);
    INFO(text_of(report));
    REQUIRE(verdict_of(report) == "verified");
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < each.exact.size(); ++i) {
      for (const int rank : {0, 1}) CHECK(piece_of(report, "total", rank).at(i) == Approx(each.decoded[i]));
      error = std::hypot(error, each.decoded[i] - each.exact[i]);
      norm = std::hypot(norm, each.exact[i]);
    }
    REQUIRE(report.accounts->codecs.size() == 1);
    const CodecAccount& codec = report.accounts->codecs[0];
    CHECK(codec.tensor == "g");
    CHECK(codec.plain_bytes == 4 * std::ssize(each.exact));
    CHECK(codec.encoded_bytes == each.encoded_bytes);
    CHECK(codec.rel_error.value() == Approx(error / norm));
    CHECK(codec.encode_seconds > 0);
    CHECK(codec.decode_seconds > 0);
    CHECK(report.total_bytes() == 2 * each.encoded_bytes);
    CHECK(run_counted({"test.yaml", program}).bytes_posted == report.total_bytes());
  }
}

TEST_CASE("feedback sends later what was dropped") {
  const std::string pieces = "[[4, 3], [0, 0]]";
  CHECK(piece_of(run_text(summing(pieces, "codec=topk(0.5)", 3)), "total", 0) == Numbers{12, 0});
  const Report report = run_text(summing(pieces, "codec=topk(0.5), feedback=true", 3));
  CHECK(piece_of(report, "total", 0) == Numbers{12, 6});
  CHECK(report.accounts->codecs.at(0).calls == 3);
}

TEST_CASE("each tensor of an encoded bucket has its own figures, and nothing else is taken for a codec") {
  const Report report = run_text(R"(mesh: 3
inputs:
  matrix: {shape: [10, 20], placement: partial}
  bias: {shape: [7], placement: partial}
  w: {shape: [7], placement: replicated}
steps:
  - matrix, bias: all_reduce(matrix, bias, codec=powersgd(2))
  - dw: grad(sum(sync_grad(w) * detach(w)), w)
outputs: [dw]
expect:
  matrix: {rel_error: 1}
  bias: {rel_error: 1e-6}
)");
  INFO(text_of(report));
  const std::vector<CodecAccount>& codecs = report.accounts->codecs;
  REQUIRE(codecs.size() == 2);
  CHECK(codecs[0].ratio() == Approx(200.0 / 60));
  CHECK(codecs[0].rel_error > 0.5);
  CHECK(codecs[1].ratio() == 1);
  CHECK(codecs[1].rel_error < 1e-6);
}

TEST_CASE("the memory for a bucket's accounts does not grow with the square of its tensors") {
  const auto peak_mebibytes = [] {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
  };
  const auto before = peak_mebibytes();
  const Report report = run_text(R"(mesh: 2
inputs:
  gs: {count: 20000, shape: [2], placement: partial}
steps:
  - ys: all_reduce(gs)
outputs: [ys])",
                                 {.verify = false});
  // It takes about 100 MiB, or a few times that under a sanitizer. One word for each pair of tensors would be 3 GiB.
  CHECK(peak_mebibytes() - before < 1500);

  double seconds = 0;
  REQUIRE(report.accounts);
  for (const TrafficRow& row : report.accounts->rows)
    seconds += row.level == TrafficRow::kTensor ? row.seconds.value() : 0;
  CHECK(seconds == Approx(report.communication.at(0).seconds.value()).scale(0));
}

}  // namespace
}  // namespace spmdrun::testing
