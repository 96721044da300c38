// Right programs on a machine whose transport goes wrong.
#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

enum class Flaw : uint8_t { kNone, kOneElement, kOneElementOnce, kLastBitOnce, kOneTerm };
enum class Determinism : uint8_t { kPromised, kNotPromised };

// The victim gets one wrong element in each exchange, or sends zeros.
class FlawedBackend : public Backend, Transport {
 public:
  FlawedBackend(const Mesh& mesh, Flaw flaw, int victim, Determinism determinism = Determinism::kPromised)
      : inner_(open_cpu_backend(mesh)), flaw_(flaw), victim_(victim), determinism_(determinism) {}

  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  int workers() const override { return inner_->workers(); }
  bool uses_host_memory() const override { return true; }
  bool is_deterministic() const override { return determinism_ == Determinism::kPromised; }
  void prepare(std::span<const AxisSet> groups, int64_t largest, Deadline deadline) override {
    inner_->prepare(groups, largest, deadline);
  }
  Device& device(int rank) override { return inner_->device(rank); }
  Transport& transport() override { return *this; }

 private:
  void post(int rank, const Exchange& exchange) override {
    if (rank != victim_ || flaw_ != Flaw::kOneTerm) return inner_->transport().post(rank, exchange);
    Exchange& forged = forged_[&exchange] = exchange;
    forged.send = zeros_.data();
    inner_->transport().post(rank, forged);
  }

  bool poll(int rank, const Exchange& exchange) override {
    if (rank != victim_) return inner_->transport().poll(rank, exchange);
    if (!inner_->transport().poll(rank, flaw_ == Flaw::kOneTerm ? forged_[&exchange] : exchange)) return false;
    const bool is_first = !std::exchange(has_struck_, true);
    const int64_t width = byte_size(exchange.dtype);
    std::byte* element = exchange.receive + (exchange.receives.empty() ? 0 : exchange.receives[0].offset) * width;
    if (flaw_ == Flaw::kOneElement || (flaw_ == Flaw::kOneElementOnce && is_first)) {
      // In a float, this bit is worth at least a sixteenth of the value.
      element[std::max<int64_t>(width - 2, 0)] ^= std::byte{0x40};
    }
    if (flaw_ == Flaw::kLastBitOnce && is_first) element[0] ^= std::byte{1};
    return true;
  }

  std::unique_ptr<Backend> inner_;
  Flaw flaw_;
  int victim_;
  Determinism determinism_;
  bool has_struck_ = false;
  std::map<const Exchange*, Exchange> forged_;
  std::vector<std::byte> zeros_ = std::vector<std::byte>(1 << 16);
};

struct Case {
  const char* placement;
  const char* step;
  int sender;
  int receiver;
};

const std::vector<Case> kCollectives = {
    {"on(0)", "- y: shard(x)", 0, 2},
    {"on(0)", "- y: broadcast(x)", 0, 2},
    {"on(0)", "- y: send(x, to=2)", 0, 2},
    {"sharded(0)", "- y: gather(x, root=2)", 1, 2},
    {"sharded(0)", "- y: all_gather(x)", 1, 2},
    {"sharded(0)", "- y: all_to_all(x, dim=1)", 1, 2},
    {"sharded(0)", "- per_rank: [{y: \"assume(shift(shift(shift(x)), by=-2), sharded(0))\"}]", 1, 2},
    {"partial", "- y: reduce(x, root=2)", 1, 2},
    {"partial", "- y: all_reduce(x)", 1, 2},
    {"partial", "- y: reduce_scatter(x)", 1, 2},
};

Report run_with(Flaw flaw, const Case& item, const std::string& dtype,
                Determinism determinism = Determinism::kPromised) {
  RunOptions options;
  const int victim = flaw == Flaw::kOneTerm ? item.sender : item.receiver;
  options.open_backend = [&](const Mesh& mesh) {
    return std::make_unique<FlawedBackend>(mesh, flaw, victim, determinism);
  };
  return run_text("mesh: 4\ndtype: " + dtype +
                      "\ninputs:\n  x: {shape: [8, 12], init: uniform, low: 1, high: 2, placement: " + item.placement +
                      "}\nsteps:\n  " + item.step + "\n  - z: y * 4\noutputs: [z]\n",
                  options);
}

TEST_CASE("one corrupt element, or one rank's missing term, is caught in every collective") {
  for (const Case& item : kCollectives) {
    for (const std::string dtype : {"f64", "f32", "bf16", "f16"}) {
      INFO(item.step, " in ", dtype);
      CHECK(verdict_of(run_with(Flaw::kNone, item, dtype)) == "verified");
      for (const Flaw flaw : {Flaw::kOneElement, Flaw::kOneTerm}) {
        const Report report = run_with(flaw, item, dtype);
        INFO(text_of(report));
        REQUIRE(verdict_of(report) == "mismatch");
        CHECK(codes_of(report) == std::vector<std::string>{"miscomputed"});
        CHECK(report.sources.position(report.diagnostics[0].span).line == 6);
        CHECK(!report.outputs[0].ok);
      }
    }
  }
}

TEST_CASE("a fault that does not come again in the replay is caught too") {
  for (const Case& item : kCollectives) {
    for (const Determinism determinism : {Determinism::kPromised, Determinism::kNotPromised}) {
      const Report report = run_with(Flaw::kOneElementOnce, item, "bf16", determinism);
      INFO(text_of(report));
      REQUIRE(verdict_of(report) == "mismatch");
      CHECK(report.diagnostics[0].message.find("a second run") != std::string::npos);
    }
  }
}

TEST_CASE("a run may differ from its replay in the last bit, but only after a sum whose order a library chooses") {
  for (const Case& item : kCollectives) {
    for (const std::string dtype : {"f64", "f32", "bf16", "f16"}) {
      INFO(item.step, " in ", dtype);
      const bool sums = std::string_view(item.placement) == "partial";
      CHECK(verdict_of(run_with(Flaw::kLastBitOnce, item, dtype, Determinism::kPromised)) == "mismatch");
      CHECK(verdict_of(run_with(Flaw::kLastBitOnce, item, dtype, Determinism::kNotPromised)) ==
            (sums ? "verified" : "mismatch"));
    }
  }
}

TEST_CASE("the shortcut for large runs does not let one corrupt element through") {
  RunOptions options;
  options.open_backend = [](const Mesh& mesh) { return std::make_unique<FlawedBackend>(mesh, Flaw::kOneElement, 1); };
  const Report report = run_text(R"(
mesh: 2
inputs:
  x: {shape: [2000000], init: uniform, placement: partial}
steps:
  - y: all_reduce(x)
outputs: [y]
)",
                                 options);
  INFO(text_of(report));
  CHECK(codes_of(report) == std::vector<std::string>{"miscomputed"});
}

}  // namespace
}  // namespace spmdrun::testing
