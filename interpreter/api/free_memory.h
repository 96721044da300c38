#pragma once

#include <limits>
#include <string>

namespace spmdrun {

struct FreeMemory {
  double bytes = std::numeric_limits<double>::infinity();
  std::string limit;            // what sets it, to follow "is free"
  bool is_per_process = false;  // other processes on this host do not count against the limit
};

// The least that the machine, this process's cgroups and its own limits allow. /proc and /sys are found under `root`.
FreeMemory free_memory(const std::string& root = "");

}  // namespace spmdrun
