// Tree to IR.
#pragma once

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/frontend/sema/overrides.h"
#include "interpreter/frontend/syntax/tree.h"
#include "support/source.h"

namespace spmdrun {

constexpr int kMaxPlannedRanks = 1 << 20;

// Throws a Refusal if the overrides do not fit the program's mesh.
Mesh mesh_of(const syntax::Program& program, const Overrides& overrides);

// Reads the headers of tensor files, and allocates no tensor. Throws a Refusal with every independent error.
// Library functions and the texts of overrides are added to `sources`.
CheckedProgram check_program(const syntax::Program& program, const Overrides& overrides, Sources& sources);

}  // namespace spmdrun
