// Measures how often a mismatch's error is on the faulty line, or carries a proven fix.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "interpreter/api/spmdrun.h"
#include "tools/soundness/generator.h"

namespace spmdrun::soundness {

// Of mutants that are mismatches in f32, by their first error.
struct CauseCounts {
  int64_t mutants = 0;
  int64_t found = 0;  // on the mutated line, or with a proven fix
  int64_t on_line = 0;
  int64_t proven = 0;
  int64_t restored = 0;       // the proven fix gives the original's result, to 0.1% in f64
  int64_t on_line_alone = 0;  // with the search turned off
};

struct CauseSummary {
  CauseCounts all;
  std::map<std::string, CauseCounts> by_kind;
  int64_t programs = 0;
  std::vector<std::string> left_out;       // the programs that are not verified in f32 themselves
  std::vector<std::string> misses;         // each in a line, which starts with the arguments of `print-mutant`
  std::vector<std::string> other_results;  // likewise, the proven fixes that do not restore the result
  std::vector<double> search_seconds;      // how much longer each verification took with the search
};

constexpr double kLeastFoundShare = 0.9;

// The program that `causes` mutates. Its path is the seed.
ProgramFile program_for_causes(uint64_t seed);
// Those of mutants_of(), and then those of slips_of(). Throws if the program is refused.
std::vector<Mutant> all_mutants_of(const ProgramFile& program);

// Adds at most `most` mismatches among the program's mutants, each of another kind. The kinds that are rarest in the
// summary come first, and within a kind the seed decides.
void try_causes(const ProgramFile& program, uint64_t seed, int64_t most, FixSearch search, CauseSummary& summary);
// Takes a few from each generated program, until there are `count`.
CauseSummary try_generated_causes(int64_t count, uint64_t first_seed, FixSearch search);

bool finds_enough(const CauseSummary& summary);
std::string summary_of(const CauseSummary& summary);

}  // namespace spmdrun::soundness
