// Observers of a replay.
#include "interpreter/runtime/replay.h"

#include <doctest/doctest.h>

#include "interpreter/perf/accounts.h"
#include "tests/interpreter/verify/cases.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("a watched name is seen in each iteration, beside one device's value") {
  RunOptions options;
  options.watch = {"total"};
  const Report report = run_text(R"(
mesh: 2
inputs:
  x: {data: [1, 2], placement: sharded(0)}
steps:
  - per_rank:
      - repeat: 3
        as: i
        steps:
          - total: all_reduce(sum(x) * i, op=avg)
outputs: [total]
)",
                                 options);
  const std::vector<WatchSample>& samples = report.watched.at(0).samples;
  REQUIRE(samples.size() == 3);
  for (int i = 0; i < 3; ++i) {
    CHECK(samples[i].iterations == std::vector<int64_t>{i});
    CHECK(samples[i].value == 1.5 * i);
    CHECK(samples[i].reference == 3.0 * i);
  }
}

TEST_CASE("a codec that `recompute` runs again has an account of its own") {
  const Report report = run_text(R"(mesh: 2
inputs:
  x: {shape: [4, 6], placement: sharded(0)}
  w: {shape: [6], placement: replicated}
steps:
  - loss: recompute(sum(tanh(all_reduce(sum(x * w, dim=0), codec=int8))))
  - dw: all_reduce(grad(loss, w))
expect:
  dw: {rel_error: 0.5}
)");
  INFO(text_of(report));
  REQUIRE(report.accounts);
  const std::vector<CodecAccount>& codecs = report.accounts->codecs;
  REQUIRE(codecs.size() == 2);
  CHECK_FALSE(codecs[0].backward);
  CHECK(codecs[1].backward);
  CHECK(codecs[1].encoded_bytes == codecs[0].encoded_bytes);
  CHECK(codecs[1].rel_error > 0);
  CHECK(codecs[1].rel_error == codecs[0].rel_error);
}

// Logs what is asked of it, and gives no values.
struct FakeReplay : Replay {
  explicit FakeReplay(std::vector<int>& log) : asked(log) {}
  std::vector<Pieces> next(int instruction) override {
    asked.push_back(instruction);
    return {};
  }
  std::vector<int>& asked;
};

struct ProbeObserver : ReplayObserver {
  ProbeObserver(const Graph& observed, size_t limit) : graph(observed), enough(limit) {}
  bool wants(int at) const override {
    return enough > 0 && std::holds_alternative<op::Probe>(graph.instructions[at].op);
  }
  void observe(const Cursor& cursor, std::vector<Pieces> /*values*/) override {
    indices.push_back(cursor.loop_index());
  }
  bool has_seen_enough() const override { return indices.size() == enough; }

  const Graph& graph;
  size_t enough;
  std::vector<int64_t> indices;
};

TEST_CASE("an observer sees each execution that it wants, until it has seen enough") {
  Graph graph;
  graph.append({.op = op::For{.first = 0, .count = 3}, .results = {0}});
  graph.append({.op = op::Probe{}, .operands = {0}});
  graph.append({.op = op::Yield{}});
  for (const auto& [enough, indices] :
       std::vector<std::pair<size_t, std::vector<int64_t>>>{{9, {0, 1, 2}}, {2, {0, 1}}, {0, {}}}) {
    std::vector<int> asked;
    int starts = 0;
    const StartReplay start = [&](const std::vector<bool>& probed) {
      CHECK(probed == std::vector<bool>{false, true, false});
      ++starts;
      return std::make_unique<FakeReplay>(asked);
    };
    ProbeObserver observer(graph, enough);
    observe_replay(graph, start, observer);
    CHECK(observer.indices == indices);
    CHECK(asked == std::vector<int>(indices.size(), 1));
    CHECK(starts == (indices.empty() ? 0 : 1));
  }
}

}  // namespace
}  // namespace spmdrun::testing
