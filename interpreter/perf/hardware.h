// A cluster, as far as a prediction needs it. Units are bytes and seconds.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/ir/dtype.h"
#include "support/source.h"

namespace spmdrun {

constexpr std::string_view kDefaultHardware = "h100";

struct Link {
  double latency = 0;    // of one hop
  double bandwidth = 0;  // for each rank, each way
};

struct Hardware {
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();
  static constexpr std::array kRatedTypes = {DType::kF64, DType::kF32, DType::kBF16, DType::kF16};

  std::string name;
  std::string description;
  double memory_bytes = 0;
  double memory_bandwidth = 0;
  std::array<double, kRatedTypes.size()> flops = {};  // of products
  double functions_per_second = kNoLimit;             // exp, tanh and the like
  double launch_seconds = 0;
  double ranks_per_node = 0;
  double devices = kNoLimit;  // more ranks than this take turns
  Link inside_node;
  Link between_nodes;
  bool overlap = false;  // whether a rank computes while its data moves

  // Another float type is taken to be as fast as f16, and an integer type as f64.
  double flops_of(DType type) const {
    const size_t rated = std::find(kRatedTypes.begin(), kRatedTypes.end(), type) - kRatedTypes.begin();
    return rated < flops.size() ? flops[rated] : (is_float(type) ? flops.back() : flops.front());
  }
};

// The file names and texts of the files in interpreter/perf/hardware.
std::vector<std::pair<std::string_view, std::string_view>> hardware_presets();

// A preset, or else a file. Its text is added to `sources`. Throws a Refusal.
Hardware load_hardware(const std::string& name, Sources& sources);
Hardware parse_hardware(Sources& sources, int source);

// As a file that parse_hardware() reads.
std::string hardware_yaml(Hardware hardware);

// The seconds that the steps of a program take.
using Stopwatch = std::function<double(const std::string& program)>;

// Times small programs on `ranks` ranks, two or more, and solves the cost model for its figures. It leaves the
// description and the memory to the caller.
Hardware calibrate(int ranks, const Stopwatch& seconds_of);

}  // namespace spmdrun
