// Tree to IR.
#pragma once

#include <cstdint>
#include <functional>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/frontend/sema/overrides.h"
#include "interpreter/frontend/syntax/tree.h"
#include "interpreter/io/checkpoints.h"
#include "support/source.h"

namespace spmdrun {

class Object;

constexpr int kMaxPlannedRanks = 1 << 20;

// A run fuses the attention that it can still verify. A plan fuses all or none, as its hardware says.
enum class AttentionFusion : uint8_t { kAsInRun, kAlsoInF16, kNone };

struct CheckOptions {
  // Once functions and loops are written out. One more is allowed for each byte of the program.
  int64_t max_instructions = 400'000;
  // Sees what each expression of the ranks' steps gives, each time that it is checked.
  std::function<void(const syntax::Expr& expr, const Object& value, bool per_rank)> observe;
  // If it is given, it has the files that were looked at afterwards, even if the program is refused.
  Checkpoints* checkpoints = nullptr;
  AttentionFusion attention = AttentionFusion::kAsInRun;
};

// The tree of source 0 with its imports, or with the exercise that it is a submission to.
syntax::Program load_program(Sources& sources, const Overrides& overrides);

// Throws a Refusal if the overrides do not fit the program's mesh.
Mesh mesh_of(const syntax::Program& program, const Overrides& overrides);

// Reads the headers of tensor files, and allocates no tensor. Throws a Refusal with every independent error.
// Library functions and the texts of overrides are added to `sources`.
CheckedProgram check_program(const syntax::Program& program, const Overrides& overrides, Sources& sources,
                             const CheckOptions& options = {});
// Likewise for a program that has no steps yet. The result has the inputs, the reference and the outputs in it.
CheckedProgram check_exercise(const syntax::Program& program, const Overrides& overrides, Sources& sources,
                              const CheckOptions& options = {});

}  // namespace spmdrun
