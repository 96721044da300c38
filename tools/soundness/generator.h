// Valid programs from seeds, and ways to break them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "placement/mesh.h"

namespace spmdrun::soundness {

// With `by_hand`, it is sure to have per_rank blocks.
std::string generate_program(uint64_t seed, bool by_hand = false);
// That one with `by_hand`, and with more per_rank blocks, which have a rank's offset, a sync_grad, and a nonlinear step
// after a sum.
std::string generate_program_with_offsets(uint64_t seed);

struct Mutant {
  std::string change;  // "line 9: dropped all_reduce"
  std::string text;
  int line = 0;
  std::string kind;  // "a collective dropped"
};

// Each has one fault that leaves the value on one device as it was:
// - a collective within a per_rank block is dropped or doubled, or given another op, axis, root or gradient rule;
// - its result is 0.2% too large on one rank, or in one element;
// - an all_reduce is also divided by the number of ranks, or such a division is dropped or done twice.
// `axes` are the names of the program's mesh axes.
std::vector<Mutant> mutants_of(const std::string& text, const std::vector<std::string>& axes);

// Each has one more mistake that bug reports have, within a per_rank block:
// - another name that is in scope;
// - a literal in place of size(), or another axis in size() or rank();
// - a rank's offset or a sync_grad is dropped;
// - a reduction is moved past a nonlinear step.
// The first two can change the value on one device too.
std::vector<Mutant> slips_of(const std::string& text, const Mesh& mesh);

}  // namespace spmdrun::soundness
