// What must hold before a checked program may run. Each throws a Refusal.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/api/stages.h"

namespace spmdrun {

// Checks the number of ranks, the names to watch, and that the program does not read `save_path`.
void validate_options(const CheckedProgram& program, const Options& options);

// Bytes of the host's memory, as doubles because they may be far beyond any machine.
struct MemoryNeeds {
  double ranks = 0;
  double outputs = 0;
  double verification = 0;

  double total() const { return ranks + outputs + verification; }
};

// Of the ranks that share this process's memory. `evaluates` says whether the f64 evaluator will run.
MemoryNeeds memory_needs(const CheckedProgram& program, const Results& results, const Backend& backend,
                         const Options& options, bool evaluates);

// A run's share of the free memory. It waits for this process's other runs while they are what keeps it from fitting.
class MemoryClaim {
 public:
  MemoryClaim(const CheckedProgram& program, const MemoryNeeds& needs);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

 private:
  int64_t bytes_ = 0;
};

}  // namespace spmdrun
