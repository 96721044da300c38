// The folder programs/, built into the command so that it has them wherever it is copied.
#pragma once

#include <string_view>
#include <vector>

namespace spmdrun {

struct ShippedProgram {
  std::string_view path;  // "basics/03_all_gather.yaml"
  std::string_view text;
};

std::vector<ShippedProgram> shipped_programs();

}  // namespace spmdrun
