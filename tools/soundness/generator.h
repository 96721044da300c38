// Valid programs from seeds, and ways to break them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spmdrun::soundness {

// With `by_hand`, it is sure to have per_rank blocks.
std::string generate_program(uint64_t seed, bool by_hand = false);

struct Mutant {
  std::string change;  // "line 9: dropped all_reduce"
  std::string text;
};

// Each has one fault that leaves the value on one device as it was:
// - a collective within a per_rank block is dropped or doubled, or given another op, axis, root or gradient rule;
// - its result is 0.2% too large on one rank, or in one element;
// - an all_reduce is also divided by the number of ranks, or such a division is dropped or done twice.
// `axes` are the names of the program's mesh axes.
std::vector<Mutant> mutants_of(const std::string& text, const std::vector<std::string>& axes);

}  // namespace spmdrun::soundness
