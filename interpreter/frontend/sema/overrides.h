#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/ir/dtype.h"
#include "placement/mesh.h"

namespace spmdrun {

// What a caller changes about a program.
struct Overrides {
  std::optional<int> ranks;
  std::vector<MeshAxis> mesh;                               // the program's other axes keep their sizes
  std::vector<std::pair<std::string, std::string>> params;  // name, and an expression
  std::optional<DType> dtype;
  std::optional<uint64_t> seed;
  std::string folder = ".";  // what the program's files are relative to
};

}  // namespace spmdrun
