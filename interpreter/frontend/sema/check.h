// Tree to IR.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/frontend/syntax/tree.h"
#include "support/source.h"

namespace spmdrun {

constexpr int kMaxPlannedRanks = 1 << 20;

// What the command line changes about a program.
struct Overrides {
  std::optional<int> ranks;
  std::vector<MeshAxis> mesh;                               // the program's other axes keep their sizes
  std::vector<std::pair<std::string, std::string>> params;  // name, and an expression
  std::optional<DType> dtype;
  std::optional<uint64_t> seed;
  std::string folder = ".";  // what the program's files are relative to
};

// Throws a Refusal if the overrides do not fit the program's mesh.
Mesh mesh_of(const syntax::Program& program, const Overrides& overrides);

// Reads the headers of tensor files, and allocates no tensor. Throws a Refusal with every independent error.
// Library functions and the texts of overrides are added to `sources`.
CheckedProgram check_program(const syntax::Program& program, const Overrides& overrides, Sources& sources);

}  // namespace spmdrun
