#include <fmt/core.h>

#include <cstdint>

#include "interpreter/perf/hardware.h"

namespace spmdrun {
namespace {

constexpr int kTinySteps = 2000;
constexpr double kLongEnough = 0.02;
// Beyond a processor's caches.
constexpr int64_t kFewestElements = 11'000'000;
constexpr int64_t kMaxElements = 8 * kFewestElements;
constexpr int64_t kMaxElementsOfAllRanks = 64 * kFewestElements;

class Calibration {
 public:
  Calibration(int ranks, const Stopwatch& seconds_of) : ranks_(ranks), seconds_of_(seconds_of) {
    hardware_.ranks_per_node = ranks;
    hardware_.devices = ranks;
  }

  Hardware measure() {
    hardware_.launch_seconds = tiny("replicated", "x: -x");
    const double exchange = tiny("partial", "y: all_reduce(x)") - hardware_.launch_seconds;
    hardware_.inside_node.latency = std::max(0.0, exchange) / (2 * (ranks_ - 1));

    hardware_.memory_bandwidth = 2 * sizeof(float) * elements_per_second("replicated", "y: -x", 0);
    hardware_.functions_per_second = elements_per_second("replicated", "y: tanh(x)", 0);
    hardware_.inside_node.bandwidth =
        2.0 * (ranks_ - 1) / ranks_ * sizeof(float) * elements_per_second("partial", "y: all_reduce(x)", exchange);
    hardware_.between_nodes = hardware_.inside_node;
    for (size_t type = 0; type < hardware_.flops.size(); ++type) {
      hardware_.flops.at(type) = flops(Hardware::kRatedTypes.at(type));
    }
    return hardware_;
  }

 private:
  double tiny(std::string_view placement, std::string_view step) const {
    return seconds_of_(fmt::format("mesh: {}\ninputs:\n  x: {{shape: [4], placement: {}}}\nsteps:\n  - repeat: {}\n"
                                   "    steps:\n      - {}\noutputs: [{}]\n",
                                   ranks_, placement, kTinySteps, step, step[0])) /
           kTinySteps;
  }

  double without_overhead(double seconds, double latency) const {
    return std::max(seconds - hardware_.launch_seconds - latency, seconds / 2);
  }

  double elements_per_second(std::string_view placement, std::string_view step, double latency) const {
    const int64_t most = std::min(kMaxElements, kMaxElementsOfAllRanks / ranks_);
    for (int64_t n = std::min(kFewestElements, most);; n *= 2) {
      const double seconds = seconds_of_(
          fmt::format("mesh: {}\ninputs:\n  x: {{shape: [{}], init: uniform, placement: {}}}\nsteps:\n  - {}\n"
                      "outputs: [y]\n",
                      ranks_, n, placement, step));
      if (seconds >= kLongEnough / 8 || 2 * n > most)
        return static_cast<double>(n) / without_overhead(seconds, latency);
    }
  }

  double flops(DType dtype) const {
    constexpr int64_t kLargest = 10'000;
    for (int64_t n = 360;; n = n * 3 / 2) {
      const double seconds = seconds_of_(
          fmt::format("mesh: {0}\ndtype: {1}\ninputs:\n  a: {{shape: [{2}, {2}], placement: replicated}}\n"
                      "  b: {{shape: [{2}, {2}], placement: replicated}}\nsteps:\n  - y: a @ b\noutputs: [y]\n",
                      ranks_, name_of(dtype), n));
      if (seconds >= kLongEnough || n * 3 / 2 > kLargest) {
        return static_cast<double>(2 * n * n * n) / without_overhead(seconds, 0);
      }
    }
  }

  int ranks_;
  const Stopwatch& seconds_of_;
  Hardware hardware_;
};

}  // namespace

Hardware calibrate(int ranks, const Stopwatch& seconds_of) { return Calibration(ranks, seconds_of).measure(); }

}  // namespace spmdrun
