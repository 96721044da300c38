#pragma once

#include <string_view>
#include <vector>

namespace spmdrun {

struct Preset {
  std::string_view name;
  std::string_view text;
};

// The files in interpreter/perf/hardware.
std::vector<Preset> hardware_presets();

}  // namespace spmdrun
