// A cluster, as far as a prediction needs it. Units are bytes and seconds.
#pragma once

#include <array>
#include <limits>
#include <string>
#include <string_view>

#include "support/source.h"

namespace spmdrun {

constexpr std::string_view kDefaultHardware = "h100";

struct Link {
  double latency = 0;    // of one hop
  double bandwidth = 0;  // for each rank, each way
};

struct Hardware {
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  std::string name;
  std::string description;
  double memory_bytes = 0;
  double memory_bandwidth = 0;
  std::array<double, 4> flops = {};        // of products, for each float DType
  double functions_per_second = kNoLimit;  // exp, tanh and the like
  double launch_seconds = 0;
  double ranks_per_node = 0;
  double devices = kNoLimit;  // more ranks than this take turns
  Link inside_node;
  Link between_nodes;
  bool overlap = false;  // whether a rank computes while its data moves
};

// A preset, or else a file. Its text is added to `sources`. Throws a Refusal.
Hardware load_hardware(const std::string& name, Sources& sources);
Hardware parse_hardware(Sources& sources, int source);

// As a file that parse_hardware() reads.
std::string hardware_yaml(const Hardware& hardware);

}  // namespace spmdrun
