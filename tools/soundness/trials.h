// Measures the verifier: valid programs must pass, and broken ones must not.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "interpreter/api/spmdrun.h"

namespace spmdrun::soundness {

// The valid programs of one precision.
struct ValidPrograms {
  int64_t count = 0;
  std::vector<std::string> inconclusive;  // each with its reason, in a line
};

struct Summary {
  std::map<std::string, int64_t> counts;  // by outcome
  std::vector<std::string> failures;      // false alarms and misses, each in a line
  ValidPrograms full_precision;           // wholly in f32 and f64
  ValidPrograms half_precision;           // with any 16-bit type
};

// It must be verified or inconclusive.
void try_valid_program(const ProgramFile& program, Summary& summary);

// No mutant that changes an element of a result in f64 by more than 0.1% may be verified in f32 or in bf16.
void try_mutants(const ProgramFile& program, Summary& summary);

// Adds a failure if more than 0.5% of at least 2,000 programs in full precision were inconclusive.
void check_inconclusive_share(Summary& summary);

std::string summary_of(const Summary& summary);

}  // namespace spmdrun::soundness
