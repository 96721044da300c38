#pragma once

#include <string_view>
#include <vector>

namespace spmdrun {

struct PythonFile {
  std::string_view path;  // "spmdrun/torch/__init__.py"
  std::string_view text;
};

// The folder python/, built into the command.
std::vector<PythonFile> python_package();

}  // namespace spmdrun
